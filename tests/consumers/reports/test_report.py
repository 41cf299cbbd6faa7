"""The report: its figures, whom it tells of, and each way to get it."""

import csv
import io
import re
from collections import Counter
from html.parser import HTMLParser
from itertools import count, product
from statistics import median
from unittest.mock import patch

import pytest

import condorbus.consumers as consumers
from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.common.system import clock
from condorbus.consumers.reports.nodes.question import Nodes
from condorbus.consumers.reports.report import documents
from condorbus.consumers.reports.report.question import TABLES, Report
from condorbus.consumers.reports.usage.question import Usage
from tests.consumers.web import asking
from tests.consumers.web.test_page import browser, page  # noqa: F401
from tests.consumers.web.test_server import serve
from tests.support import Cli, corpus

from .ledger import (
    FEBRUARY,
    HOLDS,
    HOUR,
    MARCH,
    NAMES,
    NOW,
    STORES,
    Book,
    Job,
    Run,
    at,
    generated,
    site_with,
    truth,
)

BOOK = Book("user")
YEARS = ("--since", "2010", "--until", "2026")
TAGS = "html head meta title style body div h1 h2 p ul li span table tr th td"
MARKUP = '=1+1<img src="http://example.org/x"><script>x</script>&amp;{{7*7}}\x1b[31m\u202e'


def with_a_black_hole(user, machine, first, **more):
    """One batch, whose jobs fail on that machine and on no other."""
    for at_, start in zip(range(40), count(at("2026-03-03"), 4 * HOUR)):
        run = Run(start, start + HOUR, f"node{at_ % 6}" if at_ % 3 else machine, None)
        yield Job(first + at_, user, "group_a", None, [run], "succeeded" if at_ % 3 else "failed", **more)


@pytest.fixture(scope="module", params=STORES)
def site(request, tmp_path_factory):
    jobs = [*generated(4), *with_a_black_hole("greta@x.org", "hole", 1000, batch="holed_of_greta")]
    with site_with(jobs, request, tmp_path_factory.mktemp("site"), request.param) as site:
        site.report = site.ask(Report, BOOK)
        yield site


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The simulated pool, which has summaries of its slots."""
    folder = tmp_path_factory.mktemp("demo")
    with Cli(Config(namespace="demo", data_dir=str(folder)), folder) as cli:
        cli("demo", "--namespace", "demo")
        yield cli


class Html(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def refers_to_nothing(self):
        assert self.tags <= set(TAGS.split())
        assert not re.search(r"url\(|@import", self.text)
        for name, value in self.attributes:
            assert not re.search(r"^on|src|href|background$|http-equiv", name), name
            assert not re.search(r"url\(|//|@import", value), value
        return True


def every_form(result):
    return [documents.as_html(result), documents.as_text(result), *documents.as_csv_files(result).values()]


def figures(result, which="value"):
    return {row["figure"]: row[which] for row in result.rows}


def test_the_main_figures_are_those_of_the_jobs(site):
    for which, span in (("value", MARCH), ("previous", FEBRUARY)):
        [plain] = truth(site.jobs, lambda *_: 0, span).values()
        failed = sum(job.fate in ("failed", "killed") and span[0] <= job.end < span[1] for job in site.jobs)
        assert figures(site.report, which) == pytest.approx(
            {name: plain[name] for name in ("jobs", "core_hours", "gpu_hours")}
            | {"cost": round(float(plain["cost"]), 2), "median_wait_hours": median(plain["waits"])}
            | {"failed_share": failed / plain["jobs"]},
            abs=1e-5,
        )


def test_the_tables_are_those_of_usage_and_nodes(site):
    parts = site.report.parts
    for table, by in (("groups", "department"), ("users", "user")):
        usage = site.ask(Usage, BOOK, by=by, since="last-month", compare=True)
        assert (parts[table].rows, parts[table].totals) == (usage.rows, usage.totals)
    waits = {row["department"]: row["p95_wait_hours"] for row in parts["groups"].rows}
    assert {row["department"]: row["p95_wait_hours"] for row in parts["waits"].rows} == waits
    waste = site.ask(Usage, BOOK, since="last-month", waste=True).rows
    unused = {f"{row['user']}: {row['batch']}": row["unused_core_hours"] for row in waste}
    assert max(unused.items(), key=lambda each: each[1]) in (
        shown := {row["who"]: row["unused_core_hours"] for row in parts["waste"].rows}.items()
    )
    assert shown <= unused.items()
    nodes = site.ask(Nodes, since="2026-03", until="2026-04").rows
    assert (
        [(row["machine"], row["jobs_lost"]) for row in parts["nodes"].rows]
        == [(row["machine"], row["jobs_lost"]) for row in nodes if row["suspect"]]
        == [("hole", 14)]
    )


def test_a_week_under_way_is_beside_the_week_before_in_all_its_tables(site):
    result = site.ask(Report, BOOK, now=at("2026-03-23 20:00"), since="this-week")
    assert result.parts["about"].rows[0]["before"].startswith("2026-03-16 00:00 to 2026-03-16 20:00")
    [plain] = truth(site.jobs, lambda *_: 0, (at("2026-03-16"), at("2026-03-16 20:00"))).values()
    assert figures(result, "previous")["core_hours"] == plain["core_hours"]
    assert result.parts["users"].totals["previous_core_hours"] == plain["core_hours"]


def failure_of(job):
    causes = {
        "failed": f"exit code {job.code}",
        "killed": "killed by signal 9",
        "removed": "removed by a user",
    }
    return causes.get(job.fate)


def hold_of(job):
    return HOLDS.get(job.hold) if job.fate != "running" else None


@pytest.mark.parametrize(("table", "cause_of"), [("failures", failure_of), ("holds", hold_of)])
def test_failures_and_holds_are_counted_by_cause(site, table, cause_of):
    def jobs_of(cause, span):
        return [job for job in site.jobs if cause_of(job) == cause and span[0] <= job.end < span[1]]

    rows = site.report.parts[table].rows
    assert {row["cause"] for row in rows} == set(map(cause_of, site.jobs)) - {None}
    for row in rows:
        jobs = jobs_of(row["cause"], MARCH)
        assert (row["jobs"], row["previous_jobs"]) == (len(jobs), len(jobs_of(row["cause"], FEBRUARY)))
        assert row["core_hours"] == sum(job.cores * job.hours for job in jobs)
        users = Counter(job.user for job in jobs)
        assert users[row["user"]] == max(users.values(), default=0)
    assert site.report.parts[table].totals["jobs"] == sum(row["jobs"] for row in rows)


@pytest.mark.parametrize(
    ("where", "keep"),
    [
        ("department=Biology", lambda job, when: BOOK.department(job, when) == "Biology"),
        ("user=carmen@x.org", lambda job, when: job.user == "carmen@x.org"),
    ],
    ids=["department", "user"],
)
def test_a_report_for_some_tells_nothing_of_the_others(site, where, keep):
    result = site.ask(Report, BOOK, where=where)
    own = truth(
        site.jobs, lambda job, when: (job.user, BOOK.department(job, when)), (FEBRUARY[0], MARCH[1]), keep
    )
    names = {name.partition("@")[0] for pair in own for name in pair if name}
    every = {*(each.partition("@")[0] for each in NAMES["user"]), "Physics", "Biology", "Medicine", "hole"}
    text = "".join([*every_form(result), repr(result)]).replace("whole", "")
    assert {name for name in every if name in text} == names
    [plain] = truth(site.jobs, lambda *_: 0, MARCH, keep).values()
    assert (figures(result)["jobs"], figures(result)["core_hours"]) == (plain["jobs"], plain["core_hours"])
    for table, cause_of in (("failures", failure_of), ("holds", hold_of)):
        jobs = [job for job in site.jobs if MARCH[0] <= job.end < MARCH[1] and keep(job, job.end)]
        assert result.parts[table].totals["jobs"] == sum(map(bool, map(cause_of, jobs)))


@pytest.mark.parametrize(
    ("where", "hint"),
    [("departmnet=Physics", "Did you mean department?"), ("department=Phisics", "accounts.csv has")],
)
def test_a_mistyped_where_gives_a_hint_and_no_good_news(site, where, hint):
    text = documents.as_text(site.ask(Report, BOOK, where=where))
    assert "No job of this period matches" in text and hint in text
    assert "No job failed" not in text


def test_with_only_jobs_it_says_what_is_lacking(site):
    assert not site.report.complete
    assert documents.subject(site.report) == "Pool report: March 2026 (incomplete)"
    for text in (documents.as_text(site.report), Html(documents.as_html(site.report)).text):
        top, _, end = " ".join(text.split()).partition("What is incomplete")
        assert "Some figures are incomplete" in top
        assert "no summary of slots is stored" in end
        assert "Not in accounts.csv at the time" in top
        assert all(remark in end for remark in site.report.remarks)
    assert "claimed_share" not in figures(site.report)


@pytest.mark.parametrize("kind", STORES)
def test_an_empty_store_gives_a_report_that_says_so(request, tmp_path, kind):
    with site_with([], request, tmp_path, kind) as site:
        for options in ({}, {"book": BOOK, "where": "department=Physics"}):
            result = site.ask(Report, **options)
            assert all("No job of this period" in each for each in every_form(result)[:2])
        for since in ("0", "2030-01"):
            with pytest.raises(UsageError, match="a period that has begun"):
                site.ask(Report, since=since)


@pytest.mark.parametrize("name", ["chtc-jobs.newads", "condor-q.json", "ospool-2026.ads"])
def test_files_of_real_ads_give_a_report_with_the_figures_of_usage(cli, tmp_path, name):
    (path := tmp_path / name).write_text(corpus(name))
    main = {row["figure"]: row["value"] for row in cli.json("report", "--ads", path, *YEARS)}
    usage = cli.json("usage", "--ads", path, *YEARS)
    assert main["core_hours"] == pytest.approx(sum(row["core_hours"] for row in usage), rel=1e-3)


def test_markup_formulas_and_escapes_in_names_stay_text(request, tmp_path):
    user, department, machine, batch, title = (f"{MARKUP}{each}" for each in "UDMBT")
    department = department.replace("\x1b[31m\u202e", "")
    jobs = list(with_a_black_hole(f"{user}@x.org", machine, 1, batch=batch))
    with site_with(jobs, request, tmp_path) as site:
        book = Book("group", rows=[("group_a", department, "")])
        result = site.ask(Report, book, title=title)
        with patch.object(clock, "now", lambda: NOW):
            shown = asking.page(site.configured(book), "report", title=title)
    html, text, *tables = every_form(result)
    assert Html(html).refers_to_nothing()
    assert "<img src=" not in shown and "<script>x" not in shown
    for each in (Html(html).text, Html(shown).text, text, documents.subject(result)):
        assert "\x1b" not in each and "\u202e" not in each
    for each in (Html(html).text, text):
        assert set(re.findall(r"\{\{7\*7\}\}\S*?([UDMT])", each)) == set("UDMT")
    cells = [cell for table in tables for row in csv.reader(io.StringIO(table)) for cell in row]
    assert {cell[-1] for cell in cells if "<img" in cell} >= set("DMB")
    assert not [cell for cell in cells if cell.startswith("=")]


def test_how_full_the_pool_was_is_what_capacity_says(demo):
    now = int(clock.now())
    period = {"config": demo.config, "since": now - 7 * 86400, "until": now - 86400}
    result, capacity = consumers.report(**period).result, consumers.capacity(by="day", **period).result
    assert result.parts["capacity"].rows == capacity.rows
    assert figures(result)["claimed_share"] == capacity.totals["claimed_share"] > 0
    before = consumers.capacity(config=demo.config, since=now - 13 * 86400, until=period["since"]).result
    assert figures(result, "previous")["claimed_share"] == before.totals["claimed_share"]
    assert Html(documents.as_html(result)).refers_to_nothing()
    own, *others = (row["user"] for row in result.parts["users"].rows)
    text = "".join(every_form(consumers.report(where=f'user == "{own}"', **period).result))
    assert [name for name in (own, *others) if name.partition("@")[0] in text] == [own]


def test_the_command_the_function_and_the_pages_give_one_report(demo):
    now, config = int(clock.now()), demo.config
    period = {"since": str(now - 7 * 86400), "until": str(now - 86400)}
    words = ("report", "--since", period["since"], "--until", period["until"])
    result = consumers.report(config=config, **period).result
    assert demo(*words).stdout.partition("How long")[0] == documents.as_text(result).partition("How long")[0]
    whole = demo(*words, "--format", "html").stdout
    part = asking.page(config, "report", format="part", **period)
    assert whole.startswith("<!doctype html>") and part.lstrip().startswith("<!doctype html>")
    assert Html(part).refers_to_nothing() and Html(whole).text.split() == Html(part).text.split()
    shown = asking.page(config, "report", **period)
    assert shown.lower().count("<!doctype") == 1 and "How full the pool was" in shown
    answer = asking.api(config, "report", **period)
    assert demo.json(*words) == answer["rows"] == result.rows
    assert set(answer["parts"]) == {*TABLES, "about"}

    users = result.parts["users"].rows
    assert (
        demo.json(*words, "--table", "users")
        == asking.api(config, "report", table="users", **period)["rows"]
        == users
    )
    rows = csv.DictReader(io.StringIO(demo(*words, "--table", "users", "--format", "csv").stdout))
    assert [(row["user"], float(row["core_hours"])) for row in rows] == [
        (row["user"], row["core_hours"]) for row in users
    ]
    assert "leave out --table" in demo(*words, "--table", "users", "--format", "html", expect=2).stderr
    assert "users" in demo(*words, "--table", "user", expect=2).stderr
    assert "What became of it" in asking.page(config, "capacity", by="day", **period)
    asking.page(config, "report", status=400, since="2999-01")


def test_each_table_can_be_shown_alone(site):
    for table, for_people in product(TABLES, (True, False)):
        result = site.report.parts[table]
        [shown] = Report(table=table).blocks(result, for_people=for_people)
        assert len(shown.rows) == result.total


def test_the_page_shows_the_bars_within_its_security_policy(demo, page):  # noqa: F811
    page.goto(f"{serve(demo).url}report?since=7d")
    bar = page.locator(".paper td[height]").first
    assert bar.bounding_box()["width"] > 10 and 10 <= bar.bounding_box()["height"] <= 16
    assert bar.evaluate("cell => getComputedStyle(cell).backgroundColor") == "rgb(47, 120, 200)"
    assert page.locator(".paper").evaluate("paper => getComputedStyle(paper).maxWidth") == "760px"
