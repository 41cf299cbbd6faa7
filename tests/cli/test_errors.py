"""Each mistake gives one line that names its cause."""

import signal
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from tests.servers.proxy import needing_password, proxy
from tests.servers.rabbitmq import RabbitMQ
from tests.servers.server import free_port, wait_for

COMMANDS = [
    ("init",),
    ("status",),
    ("run", "--once", "--pool", "p=127.0.0.1:9"),
    ("consume", "index", "--drain"),
]


def line_of(cli, *arguments, expect):
    [line] = cli(*arguments, expect=expect).stderr.splitlines()
    assert "hunter2" not in line
    return line


def test_a_misspelt_config_key(cli):
    cli.write_config("[pools.osg]\nintervall = 5")
    assert "unknown key 'pools.osg.intervall'; did you mean 'interval'?" in line_of(cli, "run", expect=2)


def test_a_constraint_that_is_no_expression(cli):
    pytest.importorskip("classad2")
    cli.write_config("pools.p = { collectors = ['127.0.0.1:9'], ads.slot.constraint = 'Cpus >' }")
    assert "pools.p.ads.slot.constraint is wrong" in line_of(cli, "run", expect=2)


def test_a_bad_url(cli):
    assert "must begin with amqp://" in line_of(
        cli, "init", "--broker", "http://u:hunter2@127.0.0.1", expect=2
    )


def test_a_data_directory_that_cannot_be_made(cli, tmp_path):
    (tmp_path / "file").touch()
    assert "Not a directory" in line_of(cli, "init", "--data-dir", tmp_path / "file", expect=1)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize(("flag", "scheme"), [("--broker", "amqp"), ("--search", "http")])
def test_an_unreachable_server(cli, command, flag, scheme):
    place = f"127.0.0.1:{free_port()}"
    line = line_of(cli, *command, flag, f"{scheme}://u:hunter2@{place}", expect=1)
    assert line.endswith(f"at {scheme}://{place}: Connection refused")


@pytest.mark.parametrize("command", [*COMMANDS, ("consume", "summary")], ids=lambda command: command[0])
def test_a_wrong_password(cli, rabbitmq, search, command):
    broker = rabbitmq.url.replace(":guest", ":hunter2;x")
    assert "refused the user name or password" in line_of(cli, *command, "--broker", broker, expect=1)
    with proxy(search.port, needing_password("ada:right")) as port:
        search = f"http://ada:hunter2@127.0.0.1:{port}"
        assert "refused the user name or password" in line_of(cli, *command, "--search", search, expect=1)


def test_the_right_password_is_accepted(cli, search):
    with proxy(search.port, needing_password("ada:p@ss/word")) as port:
        done = cli("init", "--search", f"http://ada:p%40ss%2Fword@127.0.0.1:{port}")
    assert "Fword" not in done.stdout + done.stderr
    assert search.request("GET", f"/_index_template/{cli.config.namespace}-*")["index_templates"]


def test_a_server_of_the_wrong_kind(cli, rabbitmq, search):
    assert "the broker" in line_of(cli, "init", "--broker", f"amqp://127.0.0.1:{search.port}", expect=1)
    assert "the search server" in line_of(
        cli, "init", "--search", f"http://127.0.0.1:{rabbitmq.port}", expect=1
    )


def test_elastic_serverless_is_refused_by_name(cli, tmp_path):
    (tmp_path / "index.html").write_text('{"version": {"number": "8.11.0", "build_flavor": "serverless"}}')

    class Handler(SimpleHTTPRequestHandler):
        def guess_type(self, _):
            return "application/json"

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        said = line_of(cli, "init", "--search", f"http://127.0.0.1:{server.server_port}", expect=1)
        server.shutdown()
    assert "is Elastic Serverless" in said


def test_a_service_waits_for_a_server_and_says_so_once(cli):
    service = cli.start("consume", "index", "--broker", f"amqp://127.0.0.1:{free_port()}")
    wait_for(service.err.read_text, "a complaint")
    service.terminate()
    assert service.wait(60) == 0
    [line] = service.err.read_text().splitlines()
    assert "Connection refused; trying again" in line


def test_a_service_stops_in_good_time_while_the_broker_hangs(cli, condor):
    with RabbitMQ() as rabbitmq:
        cli.environment["CONDORBUS_BROKER"] = rabbitmq.url
        service = cli.start("run", "--interval", "0.3", "--pool", f"p={condor().address}")
        wait_for(lambda: cli.json("status")["pools"], "a poll")
        rabbitmq.signal(signal.SIGSTOP)
        time.sleep(1)
        service.terminate()
        assert service.wait(60) == 0
