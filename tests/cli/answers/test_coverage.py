"""An answer is complete only where the store can show it, and it does not cry wolf."""

import json
import re
import time
from contextlib import closing
from datetime import datetime

import pytest
from msgspec import to_builtins
from msgspec.structs import replace

from condorbus.common.messages.events import Gap
from condorbus.consumers import nodes, query, summary, usage
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.export.metrics.answers import answer_rows
from condorbus.consumers.health.departures import LATEST
from condorbus.consumers.health.doubts import Doubt, states_of
from condorbus.consumers.health.freshness import LastPoll, note_poll
from condorbus.consumers.store import latest, open_store
from tests.servers.server import wait_for
from tests.support import append_history, index, job, message

NOW, DAY = int(time.time()), 86400


def ended(number, when, schedd="ap", **more):
    """Job 1.0 is number 10. Each is submitted an hour before it ends."""
    when = int(datetime.fromisoformat(f"{when}T12:00Z").timestamp()) if isinstance(when, str) else when
    times = dict.fromkeys(("QDate", "JobStartDate", "JobCurrentStartDate"), when - 3600)
    times |= dict.fromkeys(("CompletionDate", "EnteredCurrentStatus"), when)
    return job(number, schedd, LastRemoteHost="slot1@node", **times | more)


@pytest.fixture(params=["sqlite", "search"])
def cli(request, make_cli):
    return make_cli(request.param)


def read(cli, **histories):
    """Appends to each schedd's history, and reads them all."""
    for name, jobs in histories.items():
        append_history(cli.directory / name, jobs)
    files = "".join(f"pools.p.ads.history.files.{name} = '{cli.directory / name}'\n" for name in histories)
    cli.write_config(f"kinds = ['history']\n{files}")
    cli("run", "--once")


def load(cli, *jobs, pool="p", expect=0, tail=""):
    cli("import", "-", "--pool", pool, input="\n".join(map(json.dumps, jobs)) + tail, expect=expect)


def doubts(cli, **options):
    """What all the questions about records say, which must be the same."""
    config = cli.config
    results = [
        each.result
        for each in (
            usage(**options, config=config),
            usage(**options, finished=True, config=config),
            query("history", show="count", **options, config=config),
            nodes(**{"since": "0"} | options, config=config),
            *([] if "where" in options else [summary(history=True, **options, config=config)]),
        )
    ]
    [found] = {tuple(map(str, each.doubts)) for each in results}
    assert {each.complete for each in results} == {not found}
    return " ".join(found)


def days(cli, **options):
    rows = usage(by="day", finished=True, **options, config=cli.config)
    by_day = {row["day"]: row["complete"] for row in rows}
    history = summary(history=True, by="day", **options, config=cli.config)
    assert {row["key"]: row["complete"] for row in history} == by_day
    return by_day


@pytest.fixture
def clock(monkeypatch):
    def stop_at(ahead):
        now = int(time.time()) + 1 + ahead
        monkeypatch.setattr("condorbus.common.system.clock.now", lambda: now)

    return stop_at


def test_after_the_producer_has_stopped_what_is_past_stays_whole(cli, clock):
    read(cli, ap=[ended(10, NOW - 2 * DAY), ended(20, NOW - 60)])
    clock(0)
    assert doubts(cli, since="1d") == doubts(cli) == ""
    clock(3600)
    assert "Out of date: the history of ap in p, for 20" in (said := doubts(cli, since="1d"))
    assert said.endswith("polls have stopped.")
    assert [row["complete"] for row in usage(since="1d", config=cli.config)] == [False]
    assert doubts(cli, since="3d", until=NOW - 30) == ""
    clock(60)
    assert "Out of date" in doubts(cli, since="1d", until="30s")


def test_a_history_that_had_rotated_spoils_only_its_own_schedd_and_its_own_past(cli, clock):
    first = [ended(10 + n, NOW - 9 * DAY + n, "whole") for n in range(20)]
    read(
        cli,
        whole=[*first, ended(30, NOW - DAY, "whole")],
        rotated=[ended(182, NOW - 5 * DAY, "rotated"), ended(183, NOW - 60, "rotated")],
        # The newest records are of the first cluster, and not all of it.
        reversed=[ended(n, NOW - 5 * DAY, "reversed", TotalSubmitProcs=9) for n in (12, 11, 10)],
        idle=[],
    )
    clock(0)
    for options in ({}, {"since": "30d"}):
        said = doubts(cli, **options)
        assert [f"history of {name} in p" in said for name in ("whole", "rotated", "reversed", "idle")] == [
            False,
            True,
            True,
            False,
        ]
        assert "rotated" in doubts(cli, where="ScheddName=rotated", **options)
        assert doubts(cli, where="schedd in (whole, idle) and ExitCode==0", **options) == ""
    assert "nothing of a schedd that was asked for" in doubts(cli, where="schedd=unread")
    # Five quiet days.
    assert doubts(cli, since=NOW - 5 * DAY + 1) == ""
    rows = usage(by="schedd", config=cli.config)
    assert {row["schedd"]: row["complete"] for row in rows} == {
        "whole": True,
        "rotated": False,
        "reversed": False,
    }
    assert query("history", limit=2, config=cli.config).result.complete


def test_a_record_that_stayed_long_in_the_queue_does_not_stretch_the_history(cli):
    jobs = [ended(100 + n, NOW - DAY + n) for n in range(20)]
    read(cli, ap=[*jobs, ended(50, NOW - 20 * DAY)])
    assert "ap in p" in doubts(cli, since=NOW - 10 * DAY, until=NOW - 60)


def test_the_month_between_two_imported_files_is_incomplete_until_its_own_is_imported(cli):
    load(cli, ended(100, "2025-10-01"), ended(101, "2025-10-31"))
    load(cli, ended(300, "2025-12-01"), ended(301, "2025-12-31"))
    november = (
        "the history of ap in p, for 2025-11-01 to 2025-11-30 (UTC): that time was neither read nor imported."
    )
    assert doubts(cli) == doubts(cli, since="2025-10", until="2026") == f"Incomplete: {november}"
    assert doubts(cli, since="2025-10", until="2025-11", timezone="America/Chicago") == ""
    assert all(days(cli).values())
    shown = cli("nodes", "--since", "2025-10", "--until", "2025-11", "--format", "table")
    assert "Runs of 2025-10-01 to 2025-10-31 (UTC)." in shown.stdout + shown.stderr
    assert "2025-09-01 to 2025-09-30" in doubts(cli, since="2025-09", until="2025-11")
    assert "2026-01-01 to 2026-01-31" in doubts(cli, since="2025-12", until="2026-02")
    load(cli, ended(200, "2025-11-01"), ended(201, "2025-11-30"), tail="\n{broken\n", expect=1)
    assert "could not be read" in doubts(cli)
    load(cli, ended(200, "2025-11-01"), ended(201, "2025-11-30"))
    assert doubts(cli) == ""
    cli("rename", "p", "q")
    cli("forget", "q")
    assert doubts(cli, since="2025-10") == ""


def test_a_rotated_file_that_was_left_out_within_a_day_is_missed_until_it_is_imported(cli):
    noon = int(datetime.fromisoformat("2025-10-01T12:00Z").timestamp())
    first, second, third = (
        [ended(100 + n, noon + n * 600) for n in range(start, start + 6)] for start in (0, 6, 12)
    )
    load(cli, *first)
    read(cli, ap=third)
    day = {"since": "2025-10-01", "until": "2025-10-02"}
    assert "ap in p, for 2025-10-01 12:50:01 to 2025-10-01 14:00:01 (UTC): that" in doubts(cli, **day)
    load(cli, *reversed(second))
    assert "for 2025-10-01 00:00 to 2025-10-01 12:00 (UTC): its stored records begin" in doubts(cli, **day)
    load(cli, ended(90, noon - DAY), ended(91, noon - 600))
    assert doubts(cli, **day) == ""


def test_forgotten_days_are_incomplete_whatever_another_pool_has_until_they_are_imported_again(cli):
    jobs = [ended(10 * n, f"2025-10-0{n}") for n in range(1, 6)]
    load(cli, *jobs)
    load(cli, ended(10, "2025-09-01", "other"), ended(20, "2025-10-05", "other"), pool="q")
    cli("forget", "p", "--records", "--before", "2025-10-03", "--yes")
    said = doubts(cli, since="2025-10-01", until="2025-10-06")
    assert "ap in p, for 2025-10-01 to 2025-10-02 (UTC): `forget` has deleted" in said
    assert doubts(cli, since="2025-10-03", until="2025-10-06") == doubts(cli, pool="q") == ""
    assert "`forget` has deleted" in cli("why", "2.0", "--pool", "p", "--stored", expect=1).stderr
    load(cli, *jobs)
    assert doubts(cli, since="2025-10-01", until="2025-10-06") == ""


def test_a_gap_shows_in_nodes_and_in_its_gauges(cli):
    def gauges():
        return {
            kind: rows[0]["complete"]
            for kind, rows in answer_rows(Dataset(cli.config, store, pools=["p"]))
            if kind in ("usage", "nodes")
        }

    read(cli, ap=[ended(10, NOW - 2 * DAY)])
    with closing(open_store(cli.config)) as store:
        assert all(gauges().values())
        gap = Gap(
            ad_kind="history",
            scope="ap",
            reason="rotation",
            start=NOW - 3 * DAY,
            end=NOW - 2 * DAY,
            detail="gone",
        )
        store.write([latest.put("gap", "p", gap.key, NOW, gap)])
        store.refresh()
        assert gauges() == {"usage": True, "nodes": False}
    done = cli("nodes", "--json")
    assert [row["complete"] for row in json.loads(done.stdout)] == [False]
    assert "Incomplete: the history of ap in p" in done.stderr


def test_jobs_that_have_ended_in_the_queue_count_once(cli, condor):
    def jobs():
        cli("run", "--once", "--pool", f"p={pool.address}")
        [used], [whole] = cli.json("usage", "--since", "1d"), cli.json("usage", "--finished")
        [total] = cli.json("summary", "--history", "--by", "total")
        assert used["complete"] is whole["complete"] is total["complete"] is True
        assert used["jobs"] == whole["jobs"] == total["jobs"]
        return used["jobs"]

    pool = condor("COLLECTOR SCHEDD")
    wait_for(lambda: pool.query("Schedd"), "the schedd")
    pool.submit("executable = /bin/true\nhold = true\nleave_in_queue = ProcId > 0\nqueue 3")
    pool.tool("condor_rm", "1")
    wait_for(lambda: len(pool.tool("condor_q", "-af", "ProcId").split()) == 2, "one job to leave")
    assert (jobs(), len(cli.keys("history"))) == (3, 1)
    pool.tool("condor_rm", "-forcex", "1")
    wait_for(lambda: not pool.tool("condor_q", "-af", "ProcId").split(), "the others to leave")
    assert (jobs(), len(cli.keys("history"))) == (3, 3)


def test_a_queue_must_be_stored_and_read_after_the_period_since_it_can_hold_its_jobs(cli, condor, clock):
    def of_queue(**options):
        config = cli.config
        asked = (usage(**options, config=config), usage(**options, finished=True, config=config))
        asked += (nodes(**options, config=config), summary(history=True, **options, config=config))
        [found] = {tuple(f"{d.state}: {d.cause}" for d in each.result.doubts) for each in asked}
        return found

    pool = condor("COLLECTOR SCHEDD")
    [name] = [ad["Name"] for ad in wait_for(lambda: pool.query("Schedd"), "the schedd")]
    cli("run", "--once", "--pool", f"p={pool.address}", "--kinds", "job,history")
    with closing(open_store(cli.config)) as store:
        poll = latest.get(store, "poll", "p", f"job#{name}", LastPoll)
        assert of_queue(since="1d") == ()
        store.write([latest.put("poll", "p", f"job#{name}", time.time(), replace(poll, ok_at=NOW - 90))])
        store.refresh()
        clock(0)
        assert of_queue(since="1d") == of_queue(since="1d", until=NOW - 100) == ()
        assert of_queue(since="1d", until=NOW - 60) == ("out of date: no later poll is stored yet",)
        store.write([latest.delete("poll", "p", f"job#{name}")])
        store.refresh()
    assert of_queue(since="1d") == ("incomplete: their first poll is not stored yet",)
    cli("run", "--once", "--pool", f"p={pool.address}", "--kinds", "history")
    assert of_queue(since="1d") == ()


def test_a_job_that_has_left_the_queue_is_missed_in_its_own_time_until_its_record_is_stored(cli, clock):
    def said(until, **options):
        result = usage(since=NOW - 9 * DAY, until=NOW - until * DAY, **options, config=cli.config).result
        return " ".join(map(str, result.doubts))

    long, kept = ended(20, NOW, JobStartDate=NOW - 5 * DAY), ended(30, NOW - 3 * DAY)
    index(cli.config, message([long | {"JobStatus": 2}, kept], "job", scope="ap"))
    read(cli, ap=[ended(10, NOW - 10 * DAY)])
    assert said(2) == ""
    index(cli.config, message([], "job", scope="ap"))
    assert "when jobs of the time asked for left the queue: no later poll" in said(4)
    assert "Out of date: the history of ap in p" in said(2, finished=True)
    assert said(6) == said(4, finished=True) == ""
    read(cli, ap=[long, kept])
    assert said(2) == ""

    gap = Gap(
        ad_kind="history", scope="ap", reason="rotation", start=NOW, end=int(time.time()), detail="gone"
    )
    index(cli.config, message([to_builtins(gap)], "gap", stream="event", keys=[gap.key]))
    queues = [[job(number, JobStatus=1)] for number in range(100, 105 + LATEST)]
    index(
        cli.config,
        *(message(each, "job", time.time() + at / 100, scope="ap") for at, each in enumerate(queues)),
    )
    cli("rename", "p", "q")
    assert "Incomplete: the history of ap in q" in said(4)
    assert said(6) == ""


def test_a_schedd_that_was_found_is_missed_before_its_first_poll_has_ended(cli, clock):
    read(cli, ap=[ended(10, NOW - 60)])
    clock(0)
    assert doubts(cli) == ""
    found = message([], "poll", stream="event", schedds=["ap", "slow"])
    with closing(open_store(cli.config)) as store:
        store.write(note_poll(found, "discovery#", {"ad_kind": "discovery"}, None))
        store.refresh()
    assert "Incomplete: the history of slow in p" in doubts(cli)
    assert doubts(cli, where="schedd=ap") == ""


def test_a_title_gives_each_state_with_its_own_schedds():
    found = [
        Doubt(state, "history", "p", schedd, "", "")
        for state, schedd in (("out of date", "b"), ("incomplete", "b"), ("incomplete", "a"))
    ]
    assert states_of(found) == " (incomplete: a, b; out of date: b)"
    assert (states_of([replace(found[0], schedd="")]), states_of([])) == (" (out of date)", "")


def test_the_waits_of_jobs_in_the_queue_and_in_the_history_are_ranked_together(cli):
    jobs = [
        ended(10 + n, NOW - 60, QDate=NOW - 3660 - hours * 3600, Owner="a")
        for n, hours in enumerate((1, 2, 9))
    ]
    load(cli, jobs[0], *(each | {"ServerTime": NOW} for each in jobs))
    for options in ({}, {"finished": True}):
        [row] = usage(**options, config=cli.config)
        assert (row["jobs"], row["core_hours"], row["median_wait_hours"]) == (3, 6, 2)
    assert [row["runs"] for row in nodes(config=cli.config)] == [3]


def test_a_first_cluster_that_ended_last_does_not_pass_for_the_beginning(make_cli, condor):
    def finish(cluster):
        pool.tool("condor_rm", cluster)
        wait_for(
            lambda: cluster not in pool.tool("condor_q", "-af", "ClusterId").split(), "the jobs to leave"
        )

    cli, pool = make_cli(), condor("COLLECTOR SCHEDD", MAX_HISTORY_LOG=5000, MAX_HISTORY_ROTATIONS=1)
    wait_for(lambda: pool.query("Schedd"), "the schedd")
    first, second = (pool.submit(f"executable = /bin/true\nhold = true\nqueue {count}") for count in (2, 6))
    finish(second)
    finish(first)
    for path in pool.spool.glob("history*"):
        records = re.findall(r"(?s).*?\n\*\*\* [^\n]*\n", path.read_text())
        path.write_text("".join(each for each in records if "\nClusterId = 1\n" in f"\n{each}"))
    cli("run", "--once", "--pool", f"p={pool.address}")
    assert [(row["jobs"], row["complete"]) for row in cli.json("usage")] == [(2, False)]
