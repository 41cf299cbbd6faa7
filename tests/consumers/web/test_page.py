"""The page, in real Chromium."""

import json
import signal
import threading
import time
from contextlib import closing

import pytest
from playwright.sync_api import sync_playwright

from condorbus.common.bus.publisher import Publisher
from condorbus.common.messages.events import Gap, Poll
from tests.servers.server import free_port, program, wait_for
from tests.support import http_get, job, message, schedd, slot

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>&amp;{{7*7}}'


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic", rules])


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        yield page


def serve(cli, *arguments):
    port = free_port()
    process = cli.start(*arguments or ["serve"], "--listen", port)
    wait_for(lambda: "Serving" in process.err.read_text() or process.poll() is not None, "the page")
    process.url = f"http://127.0.0.1:{port}/"
    return process


def search(page, kind, text):
    page.select_option("select", kind)
    page.fill("input", text)
    with page.expect_navigation():
        page.click("button")


def test_the_page_shows_what_summary_does_and_a_search_opens_an_ad(each_cli, page):
    each_cli("demo", "--namespace", each_cli.config.namespace)
    url = serve(each_cli).url
    page.goto(url)
    slots, jobs = each_cli.summary("slots"), each_cli.summary("jobs")
    total = slots["total", "total"]
    assert page.inner_text("#pool-simulated .state") == "ok"
    assert page.locator(".tile b").first.inner_text() == f"{total['claimed_cpus']} of {total['cpus']}"
    assert page.locator("polygon.claimed_cpus").bounding_box()["width"] > 1000
    rows = {
        row[0].strip(): row[1:] for row in (text.split("\t") for text in page.locator("tr").all_inner_texts())
    }
    assert rows["NVIDIA A100"][0] == str(slots["gpu_model", "NVIDIA A100"]["gpus"])
    assert rows["sim_fold"] == [str(jobs["user", "sim_fold"][state]) for state in ("running", "idle", "held")]
    assert "cm.campus.example, cm.simulated.example" in page.inner_text("#hostmap")
    assert rows[f"{each_cli.config.namespace}.v1.records"] == ["0", "0"]

    page.click("text=sim_fold")
    assert page.inner_text("h1") == f"{jobs['user', 'sim_fold']['jobs']} ads"
    search(page, "slot", "gpus > 0 State=Claimed ridge")
    wanted = each_cli.keys("slot", "--where", "GPUs>0", "--where", "State=Claimed", "--where", "Name~ridge")
    assert page.locator("td a").all_inner_texts() == wanted
    page.click("td a")
    assert page.inner_text("h1") == wanted[0]
    record = each_cli.keys("history")[0]
    search(page, "history", record)
    assert page.inner_text("h1") == record
    assert "TARGET.Memory >= RequestMemory" in page.inner_text("table")
    search(page, "slot", "Cpus=many")
    assert "Cpus holds a number" in page.inner_text("[role=alert]")
    assert all(each.startswith((url, "data:")) for each in page.requested)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(url)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_markup_in_ads_stays_text_and_a_silent_pool_is_marked_stale(cli, page):
    then = time.time() - 3000
    cli("init")
    with closing(Publisher(cli.config, threading.Event())) as publisher:
        publisher.send(message([slot(MARKUP, GPUs=1, GPUs_DeviceName=MARKUP, **{MARKUP: MARKUP}), slot("b")]))
        publisher.send(message([schedd(MARKUP, MARKUP)], "schedd"))
        publisher.send(
            message([job(1, JobStatus=1, Owner=MARKUP)], "job", scope="ap", schedds=["ap", MARKUP])
        )
        publisher.send(
            message([job(1, JobStatus=1, Owner=MARKUP)], "job", scope="ap", schedds=["ap", MARKUP])
        )
        publisher.publish_gap("p", Gap(reason="rotation", start=1, end=2, detail=MARKUP), then)
        poll = Poll(ad_kind="slot", interval=60, error=MARKUP)
        publisher.publish_rows(message([], "poll", then, stream="event"), {"slot#": poll})
    for role in ("index", "hostmap", "summary"):
        cli("consume", role, "--drain")
    assert "The pool p is stale. Its last good poll: 50 min ago" in cli("query", "slot").stderr

    def check(times):
        assert page.locator("img, script").count() == 0
        assert page.inner_text("main").count(MARKUP) >= times

    page.goto(serve(cli).url)
    check(6)
    assert page.inner_text("#pool-p h2 .state") == "stale"
    assert "jobs are incomplete" in page.inner_text("#pool-p")
    search(page, "slot", "")
    check(1)
    page.click("td a")
    check(4)
    assert page.title().startswith(MARKUP)
    search(page, "slot", '"><script>alert(1)</script>')
    check(0)
    assert page.input_value("input") == '"><script>alert(1)</script>'


def test_the_page_only_reads_and_only_for_loopback(cli):
    process = serve(cli)
    url = process.url
    assert "Nothing is stored yet" in http_get(url)[1]
    assert json.loads(http_get(url + "healthz")[1])["healthy"]
    for target, more, status in (
        ("", {"data": b"x"}, 501),
        ("", {"headers": {"Host": "rebound.example"}}, 403),
        ("overview.html", {}, 404),
        ("ad?kind=slot&pool=p&key=%ff%00", {}, 404),
        ("search?kind=*", {}, 400),
        ("search?q=" + "a" * 501, {}, 400),
        ("search?q=" + "a" * 20_000, {}, 414),
    ):
        assert http_get(url + target, **more)[0] == status, target
    assert "Address already in use" in cli("serve", "--listen", url.split(":")[2][:-1], expect=1).stderr
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0


def test_the_page_outlives_the_broker(cli):
    status, text = http_get(serve(cli, "serve", "--broker", f"amqp://127.0.0.1:{free_port()}/").url)
    assert (status, "cannot reach the broker" in text) == (200, True)


def test_the_demo_goes_on_behind_its_page(cli):
    process = serve(cli, "demo", "--serve")

    def points():
        return http_get(process.url)[1].partition("<polygon")[2].partition("/>")[0].count(",")

    first = points()
    wait_for(lambda: points() > first > 0, "another poll")
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
