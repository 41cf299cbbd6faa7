"""The search server's roles, as `docs/operations.md` gives them."""

import json
import re
from contextlib import contextmanager

import pytest

from tests.servers.certificates import Authority
from tests.servers.proxy import Role, proxy
from tests.servers.server import free_port, wait_for
from tests.servers.tlsproxy import tls_proxy
from tests.support import ROOT, http_get, job, schedd, slot

ROLES = re.findall(r"```json\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.DOTALL)
OPTIONAL = {"cluster:monitor/main", "indices:admin/index_template/get"}
# More slots than a page holds, so that reading them takes a scroll.
ADS = "\n".join(map(json.dumps, [*(slot(f"s{n}@m") for n in range(1001)), schedd("ap", "cm"), job(1)]))


@contextmanager
def acting_as(text, cli, search):
    role = Role(json.loads(text.replace("condorbus-", f"{cli.config.namespace}-")))
    with proxy(search.port, role) as port:
        cli.environment["CONDORBUS_SEARCH"] = f"http://127.0.0.1:{port}"
        yield
    assert role.refused == OPTIONAL


@pytest.mark.parametrize(("reader", "writer"), [ROLES[:2], ROLES[2:]], ids=["elasticsearch", "opensearch"])
def test_a_writer_and_a_reader_need_only_their_roles(make_cli, search, reader, writer):
    cli = make_cli("search")
    cli("init")
    with acting_as(writer, cli, search):
        cli("import", "-", "--pool", "p", input=ADS)
        cli("demo", "--namespace", cli.config.namespace)
    with acting_as(reader, cli, search):
        assert len(cli.keys("slot", "--pool", "p")) == 1001
        for command in (
            *("summary", "summary --history", "status", "hostmap show", "hostmap export map.json"),
            *("slots", "fit --cpus 1", "metrics --once", "check"),
        ):
            cli(*command.split())
        port = free_port()
        cli.start("serve", "--listen", port)
        wait_for(lambda: "simulated" in http_get(f"http://127.0.0.1:{port}/")[1], "the page")


def test_a_writer_that_finds_no_template_creates_no_index_without_its_mappings(make_cli, search):
    def described(cli):
        prefix = f"{cli.config.namespace}-"
        return {
            name.removeprefix(prefix): (index["mappings"], index["settings"]["index"]["mapping"])
            for name, index in search.request("GET", f"/{prefix}*").items()
        }

    administrator, writer = make_cli("search"), make_cli("search")
    administrator("import", "-", "--pool", "p", input=ADS)
    with acting_as(ROLES[1], writer, search):
        writer("import", "-", "--pool", "p", input=ADS)
    assert described(writer) == described(administrator) != {}


def test_an_account_with_no_rights_fails_the_check(cli):
    with proxy(0, lambda *_: 403) as port:
        assert "403" in cli("check", "--search", f"http://127.0.0.1:{port}", expect=2).stdout


@pytest.mark.parametrize("command", ["status --search", "kibana install --url"])
def test_plain_http_to_a_server_that_speaks_only_tls_names_the_cause(cli, tmp_path, command):
    with tls_proxy(0, Authority(tmp_path).issue("localhost")) as port:
        [line] = cli(*command.split(), f"http://127.0.0.1:{port}", expect=1).stderr.splitlines()
    assert "probably speaks only TLS, so try https://" in line
