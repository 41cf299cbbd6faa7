"""The search server's roles, as `docs/operations.md` gives them, on Elasticsearch's own security."""

import json
import re

import pytest

from condorbus.cli.catalog import TASKS
from tests.servers.certificates import Authority
from tests.servers.install import missing
from tests.servers.search import SecureElasticsearch
from tests.servers.server import free_port, wait_for
from tests.servers.tlsproxy import tls_proxy
from tests.support import ROOT, append_history, http_get, job, schedd, slot

MANUAL = (ROOT / "docs/operations.md").read_text()
READER, WRITER = re.findall(r"```json\n(.*?)```", MANUAL, re.DOTALL)[:2]
# More slots than a page holds, so that reading them takes a scroll.
ADS = "\n".join(map(json.dumps, [*(slot(f"s{n}@m") for n in range(1001)), schedd("ap", "cm"), job(1)]))


@pytest.fixture(scope="module")
def secure():
    if reason := missing("elasticsearch"):
        pytest.skip(reason)
    with SecureElasticsearch() as server:
        yield server


def act_as(cli, server, role, *, by_key=False):
    """No role is the superuser's."""
    name, place = cli.config.namespace, f"127.0.0.1:{server.port}"
    cli.environment.pop("CONDORBUS_SEARCH_API_KEY", None)
    rights = json.loads(role.replace("condorbus-", f"{name}-")) if role else None
    if by_key:
        key = server.request("POST", "/_security/api_key", {"name": name, "role_descriptors": {name: rights}})
        cli.environment |= {"CONDORBUS_SEARCH": f"http://{place}", "CONDORBUS_SEARCH_API_KEY": key["encoded"]}
        return
    if role:
        server.request("PUT", f"/_security/role/{name}", rights)
        server.request("PUT", f"/_security/user/{name}", {"password": server.PASSWORD, "roles": [name]})
    cli.environment["CONDORBUS_SEARCH"] = f"http://{name if role else 'elastic'}:{server.PASSWORD}@{place}"


def commands_of(role):
    [row] = re.findall(rf"^\| {role} \|(.*)", MANUAL, re.MULTILINE)
    return set(re.findall(r"`([a-z -]+)`", row))


@pytest.mark.timeout(900)
@pytest.mark.parametrize("by_key", [False, True], ids=["password", "API key"])
def test_a_writer_and_a_reader_need_only_their_roles(cli, secure, condor, by_key):
    pool, used = condor("COLLECTOR SCHEDD"), set()
    append_history(pool.spool / "history", [job(50, pool.query("Schedd")[0]["Name"])])
    live = f"--pool q={pool.address} --kinds schedd,history"

    def run(*commands, **more):
        for command in commands:
            used.add(command)
            cli(*command.split(), **more)

    act_as(cli, secure, None)
    cli("init")
    act_as(cli, secure, WRITER, by_key=by_key)
    run("import - --pool p", input=ADS)
    run(f"demo --namespace {cli.config.namespace}", f"run --once {live}", "consume index --drain")
    run(f"verify --repair {live}", "consume notify --drain", "findings --silence * --for 1h")

    act_as(cli, secure, READER, by_key=by_key)
    assert len(cli.keys("slot", "--pool", "p")) == 1001
    run("query history --by day", "summary", "summary --history", "status", "usage", "nodes", "why 15.0")
    run("hostmap show", "hostmap export map.json", "slots", "fit --cpus 1", "metrics --once", "findings")
    run("findings --since 1d", "capacity", "report")
    used.add("check")
    assert ": findings: " in cli("check", "--stored", expect=None).stdout
    run(f"verify {live}", "backup file")
    run("wait 1 --give-up 1s", expect=3)
    port = free_port()
    cli.start("serve", "--listen", port)
    wait_for(lambda: "simulated" in http_get(f"http://127.0.0.1:{port}/")[1], "the page")
    assert {each for each in commands_of("Reader") if not any(done.startswith(each) for done in used)} == {
        "serve",
        "canary",
    }
    assert "403" in cli("forget", "p", expect=1).stderr

    act_as(cli, secure, WRITER, by_key=by_key)
    run("restore file", "hostmap import map.json", "rename p r", "forget r --records --yes", "rewrite")
    assert all(any(done.startswith(each) for done in used) for each in commands_of("Writer"))


def test_the_table_of_roles_has_every_command():
    listed = commands_of("Reader") | commands_of("Writer") | commands_of("None") | {"init"}
    assert {
        name
        for task in TASKS.values()
        for name in task
        if not any(each.split()[0] == name.split()[0] for each in listed)
    } == set()


def test_a_writer_that_finds_no_template_creates_no_index_without_its_mappings(make_cli, secure):
    def described(cli):
        prefix = f"{cli.config.namespace}-"
        return {
            name.removeprefix(prefix): (index["mappings"], index["settings"]["index"]["mapping"])
            for name, index in secure.request("GET", f"/{prefix}*").items()
        }

    administrator, writer = make_cli(), make_cli()
    for cli, role in ((administrator, None), (writer, WRITER)):
        act_as(cli, secure, role)
        cli("import", "-", "--pool", "p", "--data-dir", cli.directory / cli.config.namespace, input=ADS)
    assert described(writer) == described(administrator) != {}


def test_an_account_with_no_rights_fails_the_check_and_a_wrong_key_is_named(cli, secure):
    act_as(cli, secure, "{}")
    assert "403" in cli("check", expect=2).stdout
    act_as(cli, secure, READER, by_key=True)
    secure.request("DELETE", "/_security/api_key", {"name": cli.config.namespace})
    assert "API key" in cli("status", expect=1).stderr


@pytest.mark.parametrize("command", ["status --search", "kibana install --url"])
def test_plain_http_to_a_server_that_speaks_only_tls_names_the_cause(cli, tmp_path, command):
    with tls_proxy(0, Authority(tmp_path).issue("localhost")) as port:
        [line] = cli(*command.split(), f"http://127.0.0.1:{port}", expect=1).stderr.splitlines()
    assert "probably speaks only TLS, so try https://" in line
