"""Installs the test servers into one directory, leaving the rest of the machine alone.

RabbitMQ, OpenSearch, HTCondor's tools, an old SQLite and Docker's compose parser come from conda-forge. It has no
HTCondor daemons, so those are the machine's own or else Debian 13's. collectd, promtool, libfaketime, bindfs and
systemd-analyze are Debian's too. Elasticsearch is the build that Elastic publishes on Maven Central for testing
plugins. Whatever cannot be had leaves a note, which its tests give as the reason for their skip.

`make matrix` has other versions, in a directory of their own. Its HTCondor and RabbitMQ are those of
Debian's testing suite.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

IS_MATRIX = bool(os.environ.get("CONDORBUS_TEST_MATRIX"))
SUITE = "forky" if IS_MATRIX else "trixie"
# Not in the checkout: under root the servers run as nobody, who may not be able to reach it.
HOME = Path(
    os.environ.get("CONDORBUS_TEST_SERVERS") or f"{tempfile.gettempdir()}/condorbus-servers-{os.getuid()}"
) / ("matrix" if IS_MATRIX else "")
PACKAGES = {
    "tools": ["htcondor-utils=25.7", "patchelf"],
    "rabbitmq": ["rabbitmq-server=4.2"],
    "opensearch": ["opensearch=2.19", "openjdk=21"] if IS_MATRIX else ["opensearch=3.5"],
    "compose": ["docker-compose"],
    "sqlite": ["sqlite=3.26"],
}
# What to ask apt for, and how the files to unpack begin.
DEBIAN = {
    "monitors": (("collectd-core", "prometheus"), ("collectd", "prometheus_", "promtool", "libcap2_")),
    "bindfs": (("bindfs",), ("bindfs_", "libfuse")),
    "faketime": (("libfaketime",), ("libfaketime",)),
    "systemd": (
        ("systemd",),
        ("systemd_", "libsystemd-shared", "libip4tc", "libkmod", "libapparmor", "libseccomp"),
    ),
}
ELASTICSEARCH = "8.19.21"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


class NotHereError(Exception):
    pass


def missing(part):
    """Why a part is not installed, or None if it is."""
    if (HOME / f"{part}.ready").exists():
        return None
    note = HOME / f"{part}.why"
    return note.read_text() if note.exists() else f"{part} is not installed; `make test` installs it"


def _run(*command):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        raise NotHereError(f"{Path(command[0]).name} failed: {(done.stderr or done.stdout).strip()[-400:]}")
    return done.stdout


def _from_conda_forge(part):
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        raise NotHereError("it comes from conda-forge, and none of micromamba, mamba and conda is on PATH")
    options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix", HOME / part]
    _run(conda, "create", *options, *PACKAGES[part])
    if part == "opensearch":
        for name in ("logs", "plugins", "extensions"):
            (HOME / part / "libexec/opensearch" / name).mkdir(exist_ok=True)
        (HOME / part / "libexec/opensearch/logs").chmod(0o777)
    _run("chmod", "-R", "a+rX", HOME / part)


def _elasticsearch(part):
    """It has the core and security but few modules, so a plugin of ours stands in for the rest."""
    if not shutil.which("mvn") or missing("opensearch"):
        raise NotHereError("it needs Maven's mvn on PATH, and the Java that comes with OpenSearch")
    java, plugin = HOME / "opensearch/lib/jvm/bin", HOME / part / "plugins/extras"
    with tempfile.TemporaryDirectory() as scratch:
        artifact = f"org.elasticsearch.distribution.integ-test-zip:elasticsearch:{ELASTICSEARCH}:zip"
        _run("mvn", "-q", "-B", "dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={scratch}")
        shutil.unpack_archive(f"{scratch}/elasticsearch-{ELASTICSEARCH}.zip", scratch)
        shutil.move(f"{scratch}/elasticsearch-{ELASTICSEARCH}", HOME / part)
        plugin.mkdir(parents=True)
        source = Path(__file__).with_name("ElasticExtras.java")
        _run(java / "javac", "-proc:none", "-cp", HOME / part / "lib/*", "-d", f"{scratch}/classes", source)
        _run(java / "jar", "cf", plugin / "extras.jar", "-C", f"{scratch}/classes", ".")
    (plugin / "plugin-descriptor.properties").write_text(
        "name=extras\ndescription=extras\nversion=1\nclassname=extras.ElasticExtras\njava.version=17\n"
        f"elasticsearch.version={ELASTICSEARCH}\n"
    )
    _run("chmod", "-R", "a+rX", HOME / part)
    _run("chmod", "-R", "a+x", HOME / part / "bin")
    (HOME / part / "logs").chmod(0o777)


def _daemons(part):
    master = shutil.which("condor_master", path=f"{os.environ['PATH']}:/usr/sbin")
    if master and not IS_MATRIX:
        (HOME / part).mkdir()
        (HOME / part / "usr").symlink_to(Path(master).resolve().parents[1])
    else:
        _from_suite(part, "condor", "bin/condor_*", "sbin/condor_*", "libexec/condor/*")


def _newer_rabbitmq(part):
    _from_suite(part, "rabbitmq-server", "lib/erlang/erts-*/bin/*", "lib/erlang/lib/*/priv/bin/*")
    lib = HOME / part / "usr/lib"
    for script in (lib / "erlang/bin/erl", *lib.glob("erlang/erts-*/bin/erl")):
        script.write_text(
            re.sub(r'(?<=ROOTDIR=)"?/usr/lib/erlang"?', str(lib / "erlang"), script.read_text())
        )
    (HOME / part / "bin").mkdir()
    programs = (*lib.glob("erlang/bin/*"), *lib.glob("rabbitmq/lib/rabbitmq_server-*/sbin/*"))
    for program in programs:
        (HOME / part / "bin" / program.name).symlink_to(program)


def _from_suite(part, package, *programs):
    """They need the suite's C library, so each program is pointed at the copy that came with it."""
    if not (shutil.which("apt-get") and KEYRING.exists()) or missing("tools"):
        raise NotHereError(f"unpacking Debian's {package} needs a Debian host and conda")
    root = HOME / part
    with tempfile.TemporaryDirectory() as scratch:
        for each in _download_debian(Path(scratch), SUITE, package):
            _run("dpkg-deb", "--extract", each, root)
    libraries = root / "usr/lib" / f"{platform.machine()}-linux-gnu"
    loader = next(libraries.glob("ld-linux-*"))
    search_path = ["--force-rpath", "--set-rpath", f"{root}/usr/lib:{libraries}"]
    for program in (found for pattern in programs for found in (root / "usr").glob(pattern)):
        if program.is_file() and not program.is_symlink() and b"ld-linux" in program.read_bytes()[:4096]:
            _run(HOME / "tools/bin/patchelf", "--set-interpreter", loader, *search_path, program)


def _from_debian(part):
    """From the machine's own release, so that they run as they are."""
    packages, wanted = DEBIAN[part]
    release = platform.freedesktop_os_release() if sys.platform == "linux" else {}
    if release.get("ID") != "debian":
        raise NotHereError("it is unpacked from Debian's packages, which needs a Debian host")
    with tempfile.TemporaryDirectory() as scratch:
        for package in _download_debian(Path(scratch), release["VERSION_CODENAME"], *packages):
            if package.name.startswith(wanted):
                _run("dpkg-deb", "--extract", package, HOME / part)


def _download_debian(scratch, suite, *packages):
    """Asks the machine's own mirror, with an empty package state so that every dependency comes along."""
    targets = _run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").split()
    mirror = next((uri for uri in targets if re.search(r"/debian/?$", uri)), None)
    if mirror is None:
        raise NotHereError("apt knows no Debian mirror")
    for folder in ("lists", "archives"):
        (scratch / folder / "partial").mkdir(parents=True)
    (scratch / "status").touch()
    (scratch / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror} {suite} main\n")
    settings = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": scratch / "none",
        "Dir::State::Lists": scratch / "lists",
        "Dir::State::status": scratch / "status",
        "Dir::Cache": scratch,
        "Debug::NoLocking": "true",
        "Acquire::Retries": "3",
    }
    apt = ["apt-get", "--yes", *(f"-o{name}={value}" for name, value in settings.items())]
    _run(*apt, "update")
    _run(*apt, "install", "--download-only", "--no-install-recommends", *packages)
    return sorted((scratch / "archives").glob("*.deb"))


def main():
    HOME.mkdir(parents=True, exist_ok=True)
    for part, install in (
        dict.fromkeys(PACKAGES, _from_conda_forge)
        | {"daemons": _daemons}
        | ({"rabbitmq": _newer_rabbitmq} if IS_MATRIX else {"elasticsearch": _elasticsearch})
        | dict.fromkeys(DEBIAN, _from_debian)
    ).items():
        if missing(part):
            print(f"Installing {part} into {HOME}", file=sys.stderr)
            shutil.rmtree(HOME / part, ignore_errors=True)
            try:
                install(part)
                (HOME / f"{part}.ready").touch()
            except NotHereError as error:
                (HOME / f"{part}.why").write_text(f"{part} could not be installed: {error}")
                print(missing(part), file=sys.stderr)


if __name__ == "__main__":
    main()
