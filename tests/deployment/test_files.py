"""Docker and systemd cannot run here, so their own parsers read the files, and the commands run as plain processes."""

import json
import os
import platform
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers.condor import TOOLS, Condor
from tests.servers.install import HOME, PACKAGES
from tests.servers.kibana import Kibana
from tests.servers.server import free_port, require, wait_for
from tests.support import ROOT, http_get

COMPOSE = ROOT / "compose"
PROGRAM = Path(sys.executable).with_name("condorbus")
SITE = {"POOL": "north=pool:9618", "SITE": "north", "BROKER": "amqp://condorbus@rabbitmq:5672/condorbus"}


def parse(name, **variables):
    require("compose")
    command = [HOME / "compose/bin/docker-compose", "--env-file", os.devnull, "-f", COMPOSE / name]
    done = subprocess.run(
        [*command, "config", "--format", "json"], env=variables, capture_output=True, text=True
    )
    return json.loads(done.stdout)["services"] if done.returncode == 0 else done.stderr


class ComposePool(Condor):
    """compose/pool.conf as it is, but for its paths and address."""

    def __init__(self):
        super().__init__("COLLECTOR NEGOTIATOR SCHEDD STARTD")
        ours = (
            "RELEASE_DIR",
            "LOCAL_DIR",
            "CONDOR_HOST",
            "COLLECTOR_HOST",
            "NETWORK_HOSTNAME",
            "NETWORK_INTERFACE",
        )
        lines = re.findall(r"^(\w+) = (.*)", (COMPOSE / "pool.conf").read_text(), re.MULTILINE)
        self.settings = dict(lines) | {name: self.settings[name] for name in (*ours, "BIND_ALL_INTERFACES")}


@pytest.fixture(scope="module")
def pool():
    with ComposePool() as pool:
        pool.tool("condor_q", "-totals")
        pool.submit((COMPOSE / "sleep.sub").read_text())
        yield pool


@pytest.fixture(scope="module")
def account(rabbitmq):
    rabbitmq.control("add_user", "condorbus", "a/b#c")
    rabbitmq.control("add_vhost", "condorbus")
    for user in ("condorbus", "guest"):
        rabbitmq.control("set_permissions", "-p", "condorbus", user, ".*", ".*", ".*")
    return "a/b#c"


def start(cli, service, places):
    """With the image's own variables, and loopback in place of the other containers."""
    port = free_port()
    places = places | {"0.0.0.0:9118": f"127.0.0.1:{port}", "127.0.0.1:9118": f"127.0.0.1:{port}"}

    def here(text):
        return re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], text)

    for volume in (each for each in service.get("volumes", ()) if each["type"] == "bind"):
        (copy := cli.directory / f"{port}.toml").write_text(here(Path(volume["source"]).read_text()))
        places[volume["target"]] = str(copy)
    (programs := cli.directory / f"bin{port}").mkdir()
    (programs / "condor_history").symlink_to(TOOLS / "condor_history")
    image = {"CONDORBUS_DATA_DIR": str(cli.directory / str(port)), "CONDOR_CONFIG": os.devnull}
    image["PATH"] = str(programs)
    own = {name: here(value) for name, value in service["environment"].items()}
    before, cli.environment = cli.environment, image | own | {"CONDORBUS_NAMESPACE": cli.config.namespace}
    process = cli.start(*map(here, service["command"]))
    cli.environment, process.port = before, port
    if test := service["healthcheck"].get("test"):
        check = [sys.executable, *map(here, test[2:])]
        wait_for(
            lambda: subprocess.run(check, capture_output=True, env={}).returncode == 0, service["command"]
        )
    return process


@pytest.mark.parametrize("file", ["compose.yaml", "site.yaml"])
def test_a_compose_file_is_pinned_checked_and_closed(file):
    assert "BROKER_PASSWORD" in parse(file, **SITE)
    stages = re.findall(
        r"^FROM (\S+) AS (\w+)\n(.*?)(?=^FROM|\Z)", (COMPOSE / "Dockerfile").read_text(), re.M | re.S
    )
    images = {stage: image for image, stage, text in stages if re.search(r"^USER [1-9]", text, re.M)}
    for name, service in parse(file, BROKER_PASSWORD="x", **SITE).items():
        assert re.search(r":\d+\.\d+", service.get("image") or images[service["build"]["target"]])
        assert name == "dashboards" or service["healthcheck"]["test"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert all(Path(v["source"]).is_file() for v in service.get("volumes", ()) if v["type"] == "bind")
        keeps = [volume for volume in service.get("volumes", ()) if volume["type"] == "volume"]
        assert bool(keeps) == (name in ("rabbitmq", "elasticsearch", "pool", "produce"))
        assert name != "index" or not {"ports", "container_name", "hostname"} & service.keys()


def test_the_services_of_compose_yaml_store_the_small_pools_jobs(make_cli, rabbitmq, search, pool, account):
    cli, services = make_cli("rabbitmq", "search"), parse("compose.yaml", BROKER_PASSWORD=account)
    cli.environment["CONDORBUS_BROKER"] += "condorbus"
    with Kibana() as kibana:
        ports = {
            "rabbitmq:5672": rabbitmq.port,
            "elasticsearch:9200": search.port,
            "pool:9618": pool.port,
        }
        places = {
            name: f"127.0.0.1:{port}" for name, port in (ports | {"kibana:5601": kibana.server_port}).items()
        }
        names = [
            name for name, each in services.items() if each.get("build", {}).get("target") == "condorbus"
        ]
        started = {name: start(cli, services[name], places) for name in [*names, "index"]}
        assert (started["dashboards"].wait(), len(kibana.objects) > 5) == (0, True)
    wait_for(lambda: cli.ads("history", "--where", "Outcome=succeeded"), "a job to end", 300)
    wait_for(lambda: cli.summary("slots").get(("total", "total"), {}).get("cpus") == 8, "the summary")
    wait_for(lambda: cli.json("hostmap", "show"), "the host map")
    wait_for(lambda: cli("check", "--stored", expect=None).returncode == 0, "a current list of findings")
    assert cli.json("status")["queues"][0]["consumers"] == 2
    assert 'id="pool-local"' in http_get(f"http://127.0.0.1:{started['page'].port}/")[1]
    assert all(json.loads(line) for each in started.values() for line in each.err.read_text().splitlines())


def test_the_producer_of_site_yaml_publishes_under_its_own_names(make_cli, rabbitmq, pool, account):
    cli = make_cli("rabbitmq")
    cli.environment["CONDORBUS_BROKER"] += "condorbus"
    messages, polls = cli.tail("snapshot.*.slot"), cli.tail("event.*.poll")
    service = parse("site.yaml", BROKER_PASSWORD=account, **SITE)["produce"]
    start(cli, service, {"rabbitmq:5672": f"127.0.0.1:{rabbitmq.port}", "pool:9618": pool.address})
    first = wait_for(messages, "a snapshot")[0]
    assert (first["pool"], first["origin"]) == ("north", "north")

    def readers():
        return [row["reader"] for each in polls() for row in each["ads"] if row["ad_kind"] == "history"]

    assert wait_for(readers, "a read of the history")[0] == "condor_history"
    assert PACKAGES["tools"][0] in (COMPOSE / "Dockerfile").read_text()


UNITS = [
    "condorbus@produce",
    "condorbus@serve",
    *(f"condorbus-consume@{r}" for r in ("index", "hostmap", "summary", "notify")),
]


def unit(name):
    template, _, instance = name.partition("@")
    text = (COMPOSE / f"systemd/{template}@.service").read_text()
    return text.replace("/opt/condorbus/bin/condorbus", str(PROGRAM)), instance


def test_systemd_finds_no_fault_in_the_units(tmp_path):
    require("systemd")
    for name in UNITS:
        (tmp_path / f"{name.partition('@')[0]}@.service").write_text(unit(name)[0])
    root = HOME / "systemd"
    libraries = root / f"usr/lib/{platform.machine()}-linux-gnu"
    environment = {
        "LD_LIBRARY_PATH": f"{libraries}/systemd:{libraries}",
        "SYSTEMD_UNIT_PATH": f"{tmp_path}:{root}/lib/systemd/system:{root}/usr/lib/systemd/system",
    }
    command = [root / "usr/bin/systemd-analyze", "verify", "--man=no", *(f"{name}.service" for name in UNITS)]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_the_units_commands_work_together_and_stop_cleanly(cli, pool, tmp_path):
    (tmp_path / "condorbus.toml").write_text(
        f"namespace = '{cli.config.namespace}'\npools.p.collectors = ['{pool.address}']"
    )
    before, started = cli.environment, []
    for name in UNITS:
        text, instance = unit(name)
        text = text.replace("/etc/condorbus", str(tmp_path)).replace(
            "/var/lib/condorbus", cli.config.data_dir
        )
        settings = dict(re.findall(r"^(\w+)=(.*)", text.replace("%i", instance), re.MULTILINE))
        port = free_port()
        cli.environment = dict(each.split("=") for each in shlex.split(settings["Environment"]))
        cli.environment |= dict.fromkeys(("CONDORBUS_LISTEN", "CONDORBUS_PAGE_LISTEN"), str(port))
        cli.environment["CONDOR_CONFIG"] = os.devnull
        started.append(cli.start(*shlex.split(settings["ExecStart"])[1:]))
        wait_for(lambda port=port: http_get(f"http://127.0.0.1:{port}/healthz")[0] == 200, name)
    cli.environment = before
    wait_for(lambda: cli.keys("slot") and cli.summary("slots") and cli.json("hostmap", "show"), "the data")
    for process in started:
        process.terminate()
    assert [process.wait() for process in started] == [0] * len(UNITS)
