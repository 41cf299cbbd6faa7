"""What the pages and their JSON twins hold."""

import csv
import html
import json
import re
import threading
import time
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import jsonschema
import msgspec
import pytest
from openapi_spec_validator import validate

from condorbus.common.bus.publisher import Publisher
from condorbus.common.messages.events import Gap
from condorbus.consumers.reports.summary.past import DIMENSIONS, totals_over_time
from condorbus.consumers.store import indices, latest, open_store
from condorbus.consumers.store.rows import row_puts
from condorbus.consumers.web import request
from condorbus.consumers.web.link import Link
from condorbus.consumers.web.openapi import document
from condorbus.consumers.web.views import VIEWS
from condorbus.consumers.web.views.summaries import FIGURES, behind
from condorbus.producers.demo.simulation import BAD_NODE
from tests.support import EPOCH, append_history, job, message, schedd, slot

from .asking import api, page

GPU = {"GPUs": 2, "GPUs_DeviceName": "T4"}


def links(text):
    return [html.unescape(each) for each in re.findall(r'<a [^>]*href="([^"]*)"', text)]


def cells(text, column):
    found = re.findall(rf'<td data-label="{column}"[^>]*>(.*?)</td>', text, re.S)
    return [html.unescape(re.sub("<.*?>", "", each)).strip() for each in found]


def publish(cli, *messages):
    cli("init")
    with closing(Publisher(cli.config, threading.Event())) as publisher:
        for each in messages:
            publisher.send(each)
    for role in ("index", "hostmap", "summary"):
        cli("consume", role, "--drain")


def live(number, **attributes):
    return job(number, **{"JobStatus": 1, "CompletionDate": None, "ExitCode": None} | attributes)


def test_the_api_gives_what_the_commands_do(demo):
    config = demo.config
    for kind, asked in (
        ("slot", {"where": "GPUs>0", "columns": "Name,GPUs", "sort": "-GPUs"}),
        ("job", {"where": "Status=Held", "sort": "job_id"}),
        ("history", {"by": "ProjectName,day", "show": "count,sum(CoreHr)", "sort": "-count", "limit": 7}),
    ):
        words = [word for name, value in asked.items() for word in (f"--{name}", value)]
        assert api(config, f"query/{kind}", **asked)["rows"] == demo.ads(kind, *words) != []
    assert api(config, "usage?by=project,day")["rows"] == demo.json("usage", "--by", "project,day")
    assert api(config, "usage?mode=waste")["rows"] == demo.json("usage", "--waste")
    assert api(config, "nodes?since=0")["rows"] == demo.json("nodes", "--since", "0")
    assert api(config, "nodes?since=0&by=site")["rows"] == demo.json("nodes", "--since", "0", "--by", "site")
    why = api(config, "why/15.0")
    assert (why["verdict"], why["rows"]) == ("unmatchable", [demo.json("why", "15.0")])
    assert api(config, "why/idle")["rows"] == demo.json("why", "--where", "Status=Idle")
    shares = [row for row in demo.json("summary") if (row["kind"], row["by"]) == ("fair_share", "user")]
    assert sorted(map(str, api(config, "shares")["rows"])) == sorted(map(str, shares)) != []


def test_every_link_works_and_every_view_is_reached_and_has_a_twin_that_fits_its_schema(demo):
    described = document()
    validate(described)
    schema = {"$ref": "#/components/schemas/Result", "components": described["components"]}
    waiting, seen = ["./", "search?q=sim_fold", "trend/jobs?name=simulated", "facets/job"], set()
    while waiting:
        address = urlsplit(waiting.pop(0).partition("#")[0])
        given = parse_qs(address.query)
        path = "query/rare" if re.match(r"query/(?!(job|slot|history)$)", address.path) else address.path
        sort = (re.sub(r"\d.*", "", path), *sorted(given.keys() & {"by", "mode", "format", "cluster"}))
        if sort in seen or address.path.startswith("api/"):
            continue
        seen.add(sort)
        text = page(demo.config, address.geturl())
        assert 'role="alert">' not in text, address
        waiting += links(text)
        if "format" not in given:
            [twin] = re.findall(r'href="(api/[^"]*)">This page as JSON', text)
            jsonschema.validate(api(demo.config, html.unescape(twin)), schema)
    assert {path.partition("/")[0] for path, *_ in seen} >= VIEWS.keys() - {"overview", "search"}


def test_the_pages_of_a_user_a_dag_and_a_machine_have_their_jobs(demo):
    user = api(demo.config, "user?name=sim_fold")["parts"]
    assert user["jobs"]["total"] == len(demo.keys("job", "--where", "Owner=sim_fold"))
    assert [each["key"] for each in user["claimed_slots"]["rows"]] == demo.keys(
        "slot", "--where", "RemoteOwner~sim_fold@"
    )[:10]
    [dagman] = demo.ads("job", "--where", "DAG_NodesTotal>0")
    dag = api(demo.config, "batch", cluster=dagman["ClusterId"], schedd=dagman["ScheddName"])
    nodes = demo.keys("history", "--where", f"DAGManJobId={dagman['ClusterId']}")
    assert (dag["rows"], dag["parts"]["finished_lately"]["total"]) == ([dagman], len(nodes))
    assert [
        row["suspect"] for row in api(demo.config, "machine", name=BAD_NODE)["parts"]["nodes"]["rows"]
    ] == [True]
    assert api(demo.config, "user?name=sim_fold", pools=["other"])["parts"]["jobs"]["rows"] == []


def test_each_figure_of_a_summary_leads_to_the_ads_that_it_adds_up(cli):
    slots = [
        slot("idle@a", **GPU, Cpus=4, OpSys="LINUX"),
        slot("backfill@a", BackfillSlot=True, **GPU, Cpus=16),
        slot(
            "claimed@b", State="Claimed", RemoteOwner='a"b\\c@d', **GPU, RemoteProject="x", OpSysAndVer="EL9"
        ),
        slot("drained@c", State="Drained", GPUs=1, GLIDEIN_Site="North"),
        slot("small@d", Memory=100, Cpus=3),
        slot("asleep@e", Offline=True, **GPU),
        slot("broken@f", SlotBrokenReason="stuck", Cpus=8),
    ]
    jobs = [live(1), live(2, JobStatus=6), live(3, JobUniverse=7), live(4, JobStatus=5, HoldReasonCode=34)]
    publish(cli, message(slots), message([*jobs, live(5, JobStatus=5)], "job", scope="ap", schedds=["ap"]))
    for kind in ("slots", "jobs"):
        for by in ("total", *DIMENSIONS[kind]):
            for row in api(cli.config, f"summary/{kind}", by=by)["rows"]:
                for figure in FIGURES[kind]:
                    ads = api(cli.config, str(behind(Link(), row, figure)))["rows"]
                    field = {"cpus": "Cpus", "gpus": "GPUs"}.get(figure[-4:])
                    assert sum(ad.get(field, 0) if field else 1 for ad in ads) == row[figure], (row, figure)
    [model] = [each for each in links(page(cli.config, "./")) if "T4" in each][:1]
    assert "idle@a" in cells(page(cli.config, model), "Name")


def test_a_long_list_has_a_total_facets_pages_and_a_download(cli, monkeypatch):
    held = {"JobStatus": 5, "HoldReasonCode": 13, "HoldReason": "=no such file"}
    jobs = [live(n, Owner=f"u{n % 15}", **(held if n % 50 == 0 else {})) for n in range(1, 251)]
    publish(cli, message(jobs, "job", scope="ap", schedds=["ap"]))
    ids, address = [], "query/job"
    while address:
        text = page(cli.config, address)
        assert " of 250</span>" in text
        ids += cells(text, "job_id")
        address = html.unescape(next(iter(re.findall(r'rel="next" href="([^"]*)"', text)), ""))
    assert ids == [f"{n // 10}.{n % 10}" for n in range(1, 251)]
    first = api(cli.config, "query/job?limit=200&columns=key")
    assert (first["total"], len(api(cli.config, first["next"])["rows"])) == (250, 50)
    facets = api(cli.config, "facets/job")["rows"]
    assert {row["value"]: row["count"] for row in facets if row["facet"] == "Status"} == {
        "Idle": 245,
        "Held": 5,
    }
    [narrowed] = [each for each in links(page(cli.config, "query/job")) if "%22Held%22" in each]
    text = page(cli.config, narrowed)
    assert cells(text, "HoldReason") == ["=no such file"] * 5
    [download] = [each for each in links(text) if "format=csv" in each]
    rows = list(csv.DictReader(page(cli.config, download).splitlines()))
    assert [row["HoldReason"] for row in rows] == ["'=no such file"] * 5
    [everyone] = re.findall(r'href="([^"]*)">12 of 15: see all', page(cli.config, "./"))
    assert len(cells(page(cli.config, html.unescape(everyone)), "user")) == 15
    monkeypatch.setitem(request.ROWS, "csv", 249)
    assert "may have 249 rows" in page(cli.config, "query/job?format=csv", 400)
    monkeypatch.setattr(request, "MANY", 10)
    [later] = re.findall(r'data-part="([^"]*)"', page(cli.config, "query/job?where=ProcId*2==2"))
    assert "<b>25</b> in all" in page(cli.config, html.unescape(later))


def test_the_search_finds_a_job_a_user_a_machine_and_the_matches_of_a_query(cli):
    ended = [job(70, Owner="bob", LastRemoteHost="slot1@node7"), job(420, "other", Owner="bob")]
    publish(
        cli,
        message([live(421, Owner="ann"), live(17421, Owner="cy")], "job", scope="ap", schedds=["ap"]),
        message([*ended, job(420, Owner="ann")], "history", stream="record"),
        message([slot("slot1@node7")]),
    )

    def found(text):
        parts = api(cli.config, "search", q=text)["parts"].values()
        return [row.get("job_id", row["key"]) for part in parts for row in part["rows"]]

    for text, title in (("42.1", "Job 42.1"), (" 7.0 ", "Job 7.0"), (ended[1]["GlobalJobId"], "Job 42.0")):
        assert f"<h1>{title}</h1>" in page(cli.config, "search", q=text)
    assert "<h1>Job 42.1</h1>" in page(cli.config, "search?kind=job&q=42.1")
    assert found("ann") == found('"ann"') == found('(Owner == "ann")') == ["42.1", "42.0"]
    assert found("Owner=ann || Owner=cy") == ["42.1", "1742.1", "42.0"]
    assert found("node7") == ["7.0", "slot1@node7"]
    assert "user?name=bob" in links(page(cli.config, "search?q=bob"))
    assert "machine?name=node7" in links(page(cli.config, "search?q=node7"))
    assert sorted(cells(page(cli.config, "job/42.0"), "ScheddName")) == ["ap", "other"]
    assert "2 jobs have the id" in api(cli.config, "why/42.0", 400)["error"]
    assert api(cli.config, "why/42.0?schedd=other")["verdict"] == "finished"
    assert "9.9" in api(cli.config, "why/9.9", 404)["error"]
    for text, where in {
        "(Owner=ann": "ends too soon",
        "Owner=ann ||": "too soon",
        'Owner=="a': "character 8",
    }.items():
        assert where in page(cli.config, "search", 400, q=text)


def test_what_was_imported_alone_is_shown_and_dated_by_its_ads(cli, tmp_path):
    ads = [slot("a@b", State="Claimed", RemoteOwner="ann@site", LastHeardFrom=int(time.time()) - 400 * 86400)]
    (tmp_path / "slots").write_text(json.dumps([*ads, schedd("portal@ap", "cm.example")]))
    append_history(tmp_path / "history", [job(1)])
    cli("import", "slots", "--pool", "live")
    cli("import", "history", "--pool", "past")
    text = page(cli.config, "./")
    assert (cells(text, "user"), cells(text, "pool"), cells(text, "schedds")) == (
        ["ann@site"],
        ["past"],
        ["portal@ap"],
    )
    for address in ("./", "query/slot", "ad?kind=slot&pool=live&key=a@b"):
        assert "imported, dated 400 d ago" in page(cli.config, address)
    [age] = api(cli.config, "query/slot")["freshness"]
    assert (age["imported"], age["read_at"]) == (True, ads[0]["LastHeardFrom"])


def test_a_gap_makes_the_answers_of_its_time_incomplete(cli):
    cli("import", "-", "--pool", "p", input=json.dumps(job(1)))
    gap = Gap(ad_kind="history", scope="ap", reason="rotation", start=EPOCH, end=EPOCH + 99, detail="rotated")
    with closing(open_store(cli.config)) as store:
        store.write([latest.put("gap", "p", gap.key, EPOCH, gap)])
    for address in ("query/history", "usage", "facets/history", "nodes?since=2026&until=2026-01-02"):
        assert not api(cli.config, address)["complete"]
    assert api(cli.config, "query/history?since=2026-01-01T01:00&until=2026-01-02")["complete"]
    assert "rotated" in page(cli.config, "./")


@pytest.mark.parametrize("days", [1, 30, 300])
def test_a_trend_has_few_points_over_all_its_time_and_none_that_is_incomplete(each_store, days):
    now = int(time.time())
    times = [now - at * days * 86400 // 400 for at in range(400)]
    with closing(open_store(each_store)) as store:
        puts = []
        for at, when in enumerate(times):
            header = msgspec.structs.replace(message([], at=when), kind="slots")
            row = {
                "by": "total",
                "key": "total",
                "observed_at": when,
                "cpus": at,
                "complete": not 100 < at < 200,
            }
            puts += row_puts(store, indices.summaries("slots", when), header, {"total#total": row})
        store.write(puts)
        store.refresh()
        found = [
            row["cpus"] for row in totals_over_time(store, "p", "slots", times[-1], now + 1, ["cpus"], 40)
        ]
    assert 25 < len(found) <= 40
    assert found == sorted(found, reverse=True)
    assert (found[0] > 385, found[-1], [each for each in found if 100 < each < 200]) == (True, 0, [])
