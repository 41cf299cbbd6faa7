"""`serve` over HTTP: what it refuses, and how it bears a costly request or a server that hangs."""

import json
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

from tests.servers.relay import Relay
from tests.servers.server import free_port, wait_for
from tests.support import http_get, message, slot

from .test_views import publish

ENDLESS = "api/query/slot?where=" + quote('regexp("^(.+)+\\\\1[^a]$", Name)')


def serve(cli, *arguments):
    port = free_port()
    process = cli.start(*arguments or ["serve"], "--listen", port)
    wait_for(lambda: "Serving" in process.err.read_text() or process.poll() is not None, "the page")
    process.url = f"http://127.0.0.1:{port}/"
    return process


def test_it_only_reads_only_for_loopback_and_names_the_cause_of_a_refusal(cli):
    process = serve(cli)
    url = process.url
    assert "Nothing is stored yet" in http_get(url)[1]
    assert json.loads(http_get(url + "healthz")[1])["healthy"]
    assert "/query/{kind}" in json.loads(http_get(url + "api/openapi.json")[1])["paths"]
    for target, more, status in (
        ("", {"data": b"x"}, 405),
        ("", {"headers": {"Host": "rebound.example"}}, 403),
        ("overview.html", {}, 404),
        ("ad?kind=slot&pool=p&key=%ff%00", {}, 404),
        ("search?kind=slot&q=a", {}, 200),
        ("search?kind=*", {}, 400),
        ("search?q=" + "a" * 501, {}, 400),
        ("search?q=" + "a" * 20_000, {}, 414),
    ):
        assert http_get(url + target, **more)[0] == status, target
    for target, cause in {
        "query/jobs": "did you mean",
        "query/job?wher=1": "'wher'",
        "query/job?where=Cpus=many": "Cpus holds a number",
        "query/job?limit=-1": "limit",
        "query/job?limit=10001": "10000",
        "query/job?format=xml": "format",
        "query/job?format=csv&since=1h": "for records",
        "usage?since=soon": "'soon' is not a time",
        "usage?timezone=Mars": "time zone",
        "usage?mode=all": "mode",
        "why/x": "not a job's id",
        "user": "name=",
    }.items():
        status, text = http_get(f"{url}api/{target}")
        assert (status, cause in json.loads(text)["error"]) == (400, True), (target, text)
    assert "Address already in use" in cli("serve", "--listen", url.split(":")[2][:-1], expect=1).stderr
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
    assert "Traceback" not in process.err.read_text()


def test_a_costly_request_is_stopped_and_stalls_no_other(cli):
    publish(cli, message([slot(f"{number}{'a' * 40}") for number in range(4000)]))
    cli.write_config("page_timeout = 20")
    url = serve(cli).url
    with ThreadPoolExecutor() as threads:
        costly = threads.submit(http_get, url + ENDLESS)
        assert json.loads(http_get(url + "api/query/slot?limit=1")[1])["total"] == 4000
        assert not costly.done()
        status, text = costly.result()
    assert (status, "took over 20 s" in text) == (503, True), text


def test_a_search_server_that_stalls_gives_an_error_page_until_it_is_back(make_cli, search):
    cli = make_cli("search")
    with Relay(search.port) as relay:
        url = serve(cli, "serve", "--search", f"http://127.0.0.1:{relay.port}").url
        relay.stall()
        for target in ("", "api/usage", "healthz"):
            status, text = http_get(url + target)
            assert (status, "did not answer within 6 s" in text) == (503, True), target
        relay.resume()
        wait_for(lambda: http_get(url)[0] == 200, "the page")


def test_a_locked_store_gives_an_error_page(cli):
    cli("init")
    url = serve(cli).url
    with closing(sqlite3.connect(cli.config.directory / "store.sqlite", timeout=60)) as other:
        other.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        status, text = http_get(url)
    assert (status, "did not answer within 6 s" in text) == (503, True)


def test_the_page_outlives_the_broker(cli):
    url = serve(cli, "serve", "--broker", f"amqp://127.0.0.1:{free_port()}/").url
    status, text = http_get(url + "health")
    assert (http_get(url)[0], status, "The queues cannot be seen" in text) == (200, 200, True)


def test_the_demo_goes_on_behind_its_page(cli):
    process = serve(cli, "demo", "--serve")

    def points():
        return json.loads(http_get(process.url + "api/trend/slots?name=simulated")[1]).get("total", 0)

    first = wait_for(points, "the first polls")
    wait_for(lambda: points() > first, "another poll")
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
