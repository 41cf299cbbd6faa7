"""Our own secrets, and those planted in ads, turn up nowhere."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers.proxy import needing_password, proxy
from tests.servers.server import free_port, wait_for

PLANTED = "hunter2"
CLAIM = f'<127.0.0.1:9>#1767225600#7#[Encryption=\\"YES\\";]{PLANTED}'
ATTRIBUTES = {
    "ClaimId": f'"{CLAIM}"',
    "Copied": f'"{CLAIM}"',
    "PRESIGNED_Put": f'"{PLANTED}"',
    "Environment": f'"KEY={PLANTED}"',
    "Arguments": f'"--password {PLANTED}"',
    "InputUrl": f'"https://ada:{PLANTED}@data.example.org/f?authz={PLANTED}"',
    "Nested": f'[Kept = 1; claimid = "{PLANTED}"; Inner = [TransferKey = "{PLANTED}"; Note = "{CLAIM}"]]',
    "Listed": f'{{ [Kept = 2; EC2SecretAccessKey = "{PLANTED}"], {{ "{CLAIM}" }} }}',
    "Mixed": f'{{ Kept + 1, [ClaimIdList = "{PLANTED}"] }}',
    "Derived": 'strcat("x", Environment, Nested.claimid)',
    "Quoted": f'ifThenElse(true, "{CLAIM}", "")',
}


def family_of(pid):
    """The process and its children, with the command line that `ps` shows for each."""
    table = subprocess.run(
        ["ps", "-ww", "-o", "pid=,args=", "-p", str(pid), "--ppid", str(pid)], capture_output=True
    )
    return dict(line.split(maxsplit=1) for line in table.stdout.decode().splitlines())


def test_planted_secrets_reach_no_message_or_document(make_cli, broker, search, plain_pool):
    cli, lines = make_cli("search"), "".join(f"{name} = {value}\n" for name, value in ATTRIBUTES.items())
    cli.environment["CONDORBUS_BROKER"] = broker.url
    plain_pool.advertise(plain_pool.classad.parseOne(f'MyType = "Machine"\nName = "slot1@a"\n{lines}'))
    # One job stays in the queue, and the other goes to the history.
    custom = "".join(f"MY.{line}\n" for line in lines.splitlines())
    cluster = plain_pool.submit(f"executable = /bin/true\nhold = true\n{custom}queue 2\n")
    plain_pool.tool("condor_rm", f"{cluster}.1")
    history = plain_pool.spool / "history"
    wait_for(lambda: history.exists() and PLANTED in history.read_text(), "the job's record")
    assert PLANTED in repr(plain_pool.query("Startd")[0]["Nested"])

    seen = cli.tail("#")
    done = cli("run", "--once", "-v", "--kinds", "slot,job,history", "--pool", f"p={plain_pool.address}")

    def carriers():
        return {
            (each["stream"], each["kind"]) for each in seen() if any("Nested" in ad for ad in each["ads"])
        }

    wait_for(lambda: carriers() == {("change", "slot"), ("change", "job"), ("record", "history")}, "tail")
    hits = search.request("GET", f"/{cli.config.namespace}-*/_search?size=1000")["hits"]["hits"]
    kept = [hit["_source"]["Nested"]["Kept"] for hit in hits if "Nested" in hit["_source"]]
    assert kept == [1, 1, 1]
    assert PLANTED not in json.dumps([seen(), hits]) + done.stdout + done.stderr


def test_a_running_service_shows_its_secrets_nowhere(make_cli, broker, search, closed_pool):
    cli, token = make_cli("search"), closed_pool.token()
    secrets = (PLANTED, token.rpartition(".")[2])
    broker.control("add_user", "service", PLANTED)
    broker.control("set_permissions", "service", ".*", ".*", ".*")
    with proxy(search.port, needing_password(f"ada:{PLANTED}")) as port:
        urls = (
            f"amqp://service:{PLANTED}@127.0.0.1:{broker.port}/",
            f"http://ada:{PLANTED}@127.0.0.1:{port}",
        )
        cli.environment |= {
            "CONDORBUS_BROKER": urls[0],
            "CONDORBUS_SEARCH": f"http://ada@127.0.0.1:{port}",
            "CONDORBUS_SEARCH_PASSWORD": PLANTED,
            "CONDORBUS_POOL_P_TOKEN": token,
        }
        pools = (f"--pool=p={closed_pool.address}", f"--pool=down=127.0.0.1:{free_port()}")
        service = cli.start("run", "-v", "--broker", urls[0], f"--search={urls[1]}", "--kinds=schedd", *pools)
        wait_for(lambda: len(cli.json("status")["pools"]) == 2, "both pools' polls")
        titles = family_of(service.pid)
        assert f"--broker amqp://service:*******@127.0.0.1:{broker.port}/ " in titles.pop(str(service.pid))
        workers = [Path(f"/proc/{pid}/environ").read_text() for pid in titles]
        assert sorted("SEC_TOKEN_DIRECTORY" in each for each in workers) == [False, True]
        said = [*family_of(service.pid).values(), *workers]
        for command in (("status",), ("status", "--json"), ("init",), ("check", pools[0])):
            process = cli.start(*command, "-v")
            process.wait(120)
            said += [process.out.read_text(), process.err.read_text()]
            assert said[-2], said[-1]
    said.append(cli("status", "-v", expect=1).stderr)
    service.terminate()
    assert service.wait(60) == 0
    said += [service.out.read_text(), service.err.read_text()]
    said += [str(path.read_bytes()) for path in cli.config.directory.iterdir() if path.is_file()]
    said += [json.dumps(search.request("GET", f"/{cli.config.namespace}-*/_search?size=1000"))]
    assert [(secret, text) for secret in secrets for text in said if secret in text] == []


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_hiding_a_password_from_ps_leaves_children_their_environment():
    script = (
        "import os; from condorbus.cli.main import _hide_passwords_from_ps as hide; hide();"
        "os.system('cat /proc/$PPID/cmdline; echo $KEPT')"
    )
    command = [sys.executable, "-c", script, "--search=http://ada:pw@127.0.0.1", f"amqp://ada:{PLANTED}@h/"]
    said = subprocess.run(command, env=os.environ | {"KEPT": "kept"}, capture_output=True, text=True).stdout
    assert "--search=http://ada:*******@127.0.0.1 amqp://ada:*******@h/" in said
    assert said.endswith("kept\n")


@pytest.mark.parametrize("before", [(), ("status",), ("status", "--pool"), ("status", "--namespace")])
def test_a_url_in_the_wrong_place_is_quoted_without_its_password(cli, before):
    said = cli(*before, f"amqp://ada:{PLANTED}@mq.example.org/", expect=2).stderr
    assert "mq.example.org" in said
    assert PLANTED not in said
