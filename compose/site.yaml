# A remote site's producer: docker compose -f site.yaml up -d. See docs/guides/sites.md.
name: condorbus-site

services:
  produce:
    build: {context: .., dockerfile: compose/Dockerfile, target: condorbus}
    command: [produce]
    restart: unless-stopped
    init: true
    environment:
      CONDORBUS_POOL: ${POOL:?set it in compose/.env, as NAME=COLLECTOR1,COLLECTOR2}
      CONDORBUS_ORIGIN: ${SITE:?set it in compose/.env, as the label of this site}
      CONDORBUS_BROKER: ${BROKER:?set it in compose/.env, as amqps://USER@HOST/VHOST}
      CONDORBUS_BROKER_PASSWORD: ${BROKER_PASSWORD:?set it in compose/.env}
      CONDORBUS_LISTEN: 0.0.0.0:9118
      CONDORBUS_LOG_FORMAT: json
    ports: ["127.0.0.1:9118:9118"]
    volumes: ["checkpoints:/data"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9118/healthz', timeout=5)"]
      interval: 15s
      timeout: 10s
      retries: 4

volumes:
  checkpoints:
