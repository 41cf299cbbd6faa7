"""The pages of `query`: their paging, groups by an expression, and stored summaries."""

import html
import re
from contextlib import closing

from condorbus.consumers import query
from condorbus.consumers.engine.selection import Selection
from condorbus.consumers.store import Delete, indices, open_store
from tests.support import EPOCH, job, message, slot

from .asking import api, ask, page
from .test_views import cells, links, live, publish


def onward(text, way):
    return html.unescape(re.findall(rf'rel="{way}" href="([^"]*)"', text)[0])


def test_the_next_page_misses_no_job_while_others_finish(each_cli):
    config = each_cli.config
    publish(each_cli, message([live(n) for n in range(10, 40)], "job", scope="ap", schedds=["ap"]))
    first, text = api(config, "query/job?limit=10&columns=job_id"), page(config, "query/job?limit=10")
    with closing(open_store(config)) as store:
        stored = store.scan(index := indices.current("job"))
        store.write([Delete(index, name) for name, ad in stored if ad["ClusterId"] == 1 and ad["ProcId"] > 4])
        store.refresh()
    second = api(config, first["next"])
    third = api(config, second["next"])
    ids = [f"{n // 10}.{n % 10}" for n in range(10, 40)]
    assert [row["job_id"] for each in (first, second, third) for row in each["rows"]] == ids
    assert (third["offset"], third["total"], third["next"]) == (20, 25, None)
    assert api(config, first["next"], offset=9)["rows"][0] == {"job_id": "2.9"}
    assert api(config, "query/job?columns=job_id&offset=24")["rows"] == [{"job_id": "3.9"}]
    text = page(config, onward(text, "next"))
    assert (cells(text, "job_id"), "11 to 20 of 25" in text) == (ids[10:20], True)
    assert cells(page(config, onward(text, "prev")), "job_id")[0] == "1.0"
    assert "21 to 30; there are now 25" in page(config, onward(text, "next"))
    for wrong in (first["next"][:-2], f"{first['next']}&sort=Owner", "query/job?after=é"):
        assert "after is wrong" in api(config, wrong, 400)["error"]


def test_a_sort_key_that_is_long_or_follows_the_clock_gives_way_to_an_offset(cli, monkeypatch):
    publish(cli, message([live(n, Note=f"{n}" * 3000, QDate=EPOCH - n) for n in range(3)], "job", scope="ap"))
    for at, sort in enumerate(("Note", "time()-QDate")):
        following = api(cli.config, "query/job?limit=1&columns=ProcId", sort=sort)["next"]
        monkeypatch.setattr("condorbus.common.system.clock.now", lambda at=at: EPOCH + at)
        assert (len(following) < 200, api(cli.config, following)["rows"]) == (True, [{"ProcId": 1}])


def test_a_group_by_an_expression_leads_to_its_ads(each_cli):
    jobs = [job(n, Size=size) for n, size in enumerate([4, 4.0, 0.1, "a", "A", None, None])]
    publish(each_cli, message(jobs, "history", stream="record"))
    for by in ("Size*3", "Size>1 || ProcId==6", "ifThenElse(isString(Size), Size, 0)"):
        text = page(each_cli.config, "query/history", by=by)
        behind = [each for each in links(text) if "where=" in each]
        assert (
            [str(api(each_cli.config, each)["total"]) for each in behind] == cells(text, "count")[:-1] != []
        ), by
    text = page(each_cli.config, "query/history", columns="job_id,pow(ProcId, 2)")
    [by_square] = [each for each in links(text) if "sort=-pow" in each]
    assert cells(page(each_cli.config, by_square), "job_id")[0] == "0.6"


def test_a_page_or_a_download_fetches_no_whole_ads(cli, monkeypatch):
    publish(cli, message([job(1, ExitCode=3, Size=5)], "history", stream="record"))
    asked, real = [], Selection.sorted
    monkeypatch.setattr(Selection, "sorted", lambda *given: asked.append(given[1]) or real(*given))
    text = page(cli.config, "query/history?where=Size>1")
    assert (cells(text, "Size"), cells(text, "ExitCode")) == (["5"], ["3"])
    assert f"job/0.1?schedd=ap&qdate={EPOCH - 7200}" in links(text)
    assert ask(cli.config, "query/history?format=parquet", "json").body.startswith(b"PAR1")
    assert [fields is None for fields in asked] == [False, False]


def test_stored_summaries_are_queried_like_any_kind(each_cli):
    config = each_cli.config
    snapshots = [
        message([slot("a", Cpus=cpus, GLIDEIN_Site="North"), slot("b", GLIDEIN_Site="South")], at=EPOCH + at)
        for at, cpus in ((0, 2), (60, 3), (86400, 8))
    ]
    publish(each_cli, *snapshots)
    asked = {"where": "kind=slots and by=site", "since": "2026", "by": "day,key", "show": "avg(cores)"}
    rows = api(config, "query/summary", **asked)["rows"]
    assert [tuple(row.values()) for row in rows] == [
        ("2026-01-01", "North", 2.5),
        ("2026-01-01", "South", 1),
        ("2026-01-02", "North", 8),
        ("2026-01-02", "South", 1),
    ]
    assert each_cli.ads("summary", *(f"--{name}={value}" for name, value in asked.items())) == rows
    assert list(query("summary", config=config, **asked)) == rows
    # Rows of several dimensions have the key `(none)` at the same time.
    paged, address = [], "query/summary?limit=4"
    while address:
        found = api(config, address)
        paged, address = paged + found["rows"], found["next"]
    assert paged == each_cli.ads("summary")
    assert "did you mean claimed_cpus?" in each_cli("query", "summary", "--by", "claimed_cpu").stderr
    assert cells(page(config, "query/summary?where=key=North"), "cpus") == ["8", "3", "2"]
