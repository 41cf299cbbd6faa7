"""The pages, in real Chromium."""

import threading
import time
from contextlib import closing
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from condorbus.common.bus.publisher import Publisher
from condorbus.common.messages.events import Gap, Poll
from condorbus.consumers.web.request import MANY
from tests.servers.server import program
from tests.support import job, message, schedd, slot

from .test_findings import finding, store_findings, store_past
from .test_server import serve
from .test_views import live, publish

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>&amp;{{7*7}}'
PATIENCE = 120_000
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic", rules])


@pytest.fixture
def page(browser):
    """Afterwards no script has failed, and nothing was refused by the security policy or asked of another host."""
    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(PATIENCE)
        page.on("request", lambda each: each.url.startswith("http://127.0.0.1:") or faults.append(each.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda each: "Content Security" in each.text and faults.append(each.text))
        yield page
    assert faults == []


def enter(page, field, text):
    page.fill(field, text)
    with page.expect_navigation():
        page.press(field, "Enter")


def follow(page, selector):
    with page.expect_navigation():
        page.locator(selector).first.click()


def test_a_reader_gets_from_the_overview_to_a_job_and_on_a_phone_too(cli, page):
    cli("demo", "--namespace", cli.config.namespace)
    page.goto(url := serve(cli).url)
    total, jobs = cli.summary("slots")["total", "total"], cli.summary("jobs")["total", "total"]
    assert page.locator(".tile b").first.inner_text() == f"{total['claimed_cpus']} of {total['cpus']}"
    page.locator(".chart").first.focus()
    page.keyboard.press("ArrowLeft")
    assert f"claimed: {total['claimed_cpus']} cores" in page.inner_text("#tip")
    page.locator(".chart").last.locator(".spot").last.hover()
    assert f"idle: {jobs['idle']} jobs" in page.inner_text("#tip")

    follow(page, ".tile:has-text('jobs idle') a")
    assert page.inner_text(".total") == f"{jobs['idle']} in all"
    follow(page, "#facets >> text=sim_quark")
    page.click("#columns summary")
    page.check("input[value=RequestMemory]")
    follow(page, "#columns button")
    follow(page, "th >> text=RequestMemory")
    page.goto(page.url)
    assert page.inner_text("[aria-sort=descending]") == "RequestMemory"
    assert set(page.locator("td[data-label=Owner]").all_inner_texts()) == {"sim_quark"}
    with page.expect_download() as download:
        page.click("text=Download CSV")
    lines = download.value.path().read_text().splitlines()[1:]
    assert ["sim_quark" in line for line in lines] == [True] * page.locator("#rows tbody tr").count()
    enter(page, "input[name=by]", "Owner")
    assert page.locator("th").all_inner_texts() == ["Owner", "count"]
    enter(page, "input[name=where]", "Cpus=many")
    assert "Cpus holds a number" in page.inner_text("main [role=alert]")

    page.keyboard.press("/")
    page.keyboard.type("15.0")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.inner_text(".verdict").startswith("unmatchable")
    page.fill("#filter", "requestmem")
    for _ in range(2):
        assert page.locator("dt:visible").all_inner_texts() == ["Requirements_EXPR", "RequestMemory"]
        assert page.locator("dd:visible").last.inner_text() == "2 GiB 2048"
        page.reload()

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    page.set_viewport_size({"width": 360, "height": 700})
    for address in (
        "",
        "query/job",
        "job/15.0",
        "user?name=sim_fold",
        "usage?by=user,day",
        "nodes",
        "findings",
        "findings?since=7d",
        "health",
    ):
        page.goto(url + address)
        widths = page.locator("html, .scroll").evaluate_all("all => all.map(each => each.scrollWidth)")
        assert max(widths) <= 360, address


def test_a_mark_on_a_chart_says_what_happened_and_leads_to_the_timeline(cli, page):
    store_findings(cli.config, opened := finding("a", "critical", says=MARKUP, since=time.time() - 9000))
    store_past(cli.config, opened)
    page.goto(serve(cli).url + "trend/slots?name=p")
    page.hover(".mark")
    assert page.inner_text("#tip").endswith(f"opened: {MARKUP}")
    follow(page, ".mark")
    assert MARKUP in page.inner_text(".timeline")
    enter(page, "input[name=since]", "1d")
    assert "since=1d" in page.url
    follow(page, "text=open now")
    assert MARKUP in page.inner_text(".finding")


def test_a_live_page_refreshes_in_place_and_costly_parts_follow(cli, page):
    def queue(status):
        jobs = [live(number, JobStatus=status if number == 1 else 1) for number in range(1, MANY + 2)]
        return message(jobs, "job", scope="ap", schedds=["ap"])

    publish(cli, queue(1))
    process = serve(cli)
    page.clock.install()
    page.goto(process.url + "query/job")
    expect(page.locator(".total")).to_have_text(f"{MANY + 1:,} in all")
    page.click("#kinds summary")
    page.fill("input[name=where]", "half typed")
    page.evaluate("scrollTo(0, 900)")
    publish(cli, queue(5))
    page.clock.fast_forward(20_000)
    expect(page.locator("td[data-label=Status]").first).to_have_text("Held")
    place = page.evaluate("[scrollY, document.activeElement.value, document.querySelector('#kinds').open]")
    assert place == [pytest.approx(900, abs=40), "half typed", True]
    process.kill()
    expect(page.locator("#offline")).to_contain_text("could not be refreshed")


def test_markup_in_ads_stays_text_and_a_silent_pool_is_marked_stale(cli, page):
    then = time.time() - 3000
    cli("init")
    with closing(Publisher(cli.config, threading.Event())) as publisher:
        publisher.publish_gap("p", Gap(reason="rotation", start=1, end=2, detail=MARKUP), then)
        poll = Poll(ad_kind="slot", interval=60, error=MARKUP)
        publisher.publish_rows(message([], "poll", then, stream="event"), {"slot#": poll})
    marked = {"Owner": MARKUP, "JobBatchName": MARKUP, "HoldReason": MARKUP, "LastRemoteHost": MARKUP}
    publish(
        cli,
        message([slot(MARKUP, GPUs=1, GPUs_DeviceName=MARKUP, **{MARKUP: MARKUP}), slot("b")]),
        message([schedd(MARKUP, MARKUP)], "schedd"),
        *(message([live(1, JobStatus=5, **marked)], "job", scope="ap", schedds=["ap", MARKUP]) for _ in "12"),
        message([job(2, **marked), job(3)], "history", stream="record"),
    )
    assert "Out of date: the slot ads of p, last read 50 min ago" in cli("query", "slot").stderr

    def check(times):
        assert page.locator("img, body script").count() == 0
        assert page.inner_text("main").count(MARKUP) >= times

    page.goto(url := serve(cli).url)
    check(6)
    assert page.inner_text("#pool-p .title .state") == "out of date"
    assert f"they lack {MARKUP}" in page.inner_text("#pool-p")
    page.goto(url + "search?kind=slot&q=")
    check(2)
    assert page.locator("tr.old").count() == 2
    follow(page, "td a")
    check(4)
    assert page.title().startswith(MARKUP)
    for address in ("job/0.1", "usage?by=batch,day", f"user?name={quote(MARKUP)}", "health"):
        page.goto(url + address)
        check(2)
    for text in ('"><script>alert(1)</script>', "{{7*7}}"):
        enter(page, "#q", text)
        check(0)
        assert page.input_value("#q") == text
