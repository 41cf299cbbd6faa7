# From the top of the project: docker build -f compose/Dockerfile -t condorbus .

# A small HTCondor pool, for compose.yaml alone.
FROM debian:13.1-slim AS pool
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends condor \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /pool pool
USER 10001
WORKDIR /pool
RUN mkdir log spool execute lock
ENV CONDOR_CONFIG=/etc/pool.conf
CMD ["/usr/sbin/condor_master", "-f"]

# condor_history reads past a schedd's scan limit. This is the build that the tests run.
FROM mambaorg/micromamba:2.3.3 AS tools
USER root
RUN micromamba create --yes --override-channels --channel conda-forge --prefix /opt/htcondor htcondor-utils=25.7

FROM python:3.11.14-slim-trixie AS build
COPY . /source
RUN python -m venv /opt/condorbus \
    && /opt/condorbus/bin/pip install --no-cache-dir --constraint /source/requirements.lock /source

FROM python:3.11.14-slim-trixie AS condorbus
# HTCondor's client needs a user with a name.
RUN useradd --uid 10001 --create-home --home-dir /data condorbus
COPY --from=build /opt/condorbus /opt/condorbus
COPY --from=tools /opt/htcondor /opt/htcondor
RUN ln -s /opt/htcondor/bin/condor_history /opt/condorbus/bin/
USER 10001
ENV PATH=/opt/condorbus/bin:$PATH CONDORBUS_DATA_DIR=/data CONDOR_CONFIG=/dev/null
ENTRYPOINT ["condorbus"]
CMD ["--help"]
