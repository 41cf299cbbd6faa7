import time
from contextlib import closing
from itertools import count

import pytest

from condorbus.common.config.settings import Index
from condorbus.common.errors import UnavailableError
from condorbus.consumers.index.retention import Retention
from condorbus.consumers.reports.capacity import polls, rollups
from condorbus.consumers.store import Condition, open_store
from tests.cli.answers.ads import idle
from tests.consumers.notify.desk import Desk
from tests.servers.server import wait_for
from tests.support import EPOCH, index, message, slot

from .ledger import DAY, HOUR, Ledger, hours_of

SLOTS = [slot("busy", Cpus=3, State="Claimed"), slot("free")]


def poll_between(ledger, since, until, interval=2 * HOUR):
    for when in range(EPOCH + since, EPOCH + until, interval):
        ledger.poll(when, SLOTS, interval)


def rolled_up_hours(ledger, until=EPOCH + 10 * DAY):
    """Of cores. The summaries go, so that only the roll-ups can answer."""
    for name in ledger.store.indices("summary-slots-*"):
        ledger.store.drop(name)
    return ledger.ask(since=None, until=until, pools=["p"]).totals["capacity_core_hours"]


@pytest.mark.parametrize("fails_at", range(1, 6))
def test_a_roll_up_that_fails_at_any_write_counts_nothing_twice(ledger, monkeypatch, fails_at):
    monkeypatch.setattr(polls, "POLLS_AT_ONCE", 12)
    poll_between(ledger, 0, 2 * DAY)
    ledger.flush()
    write, calls = ledger.store.write, count()

    def failing(puts, **more):
        if next(calls) == fails_at:
            write(puts[: len(puts) // 2], **more)
            raise UnavailableError("the disk is full")
        write(puts, **more)

    monkeypatch.setattr(ledger.store, "write", failing)
    with pytest.raises(UnavailableError):
        ledger.roll_up()
    assert ledger.ask(until=EPOCH + 2 * DAY).totals["capacity_core_hours"] == 4 * 48
    ledger.roll_up()
    assert rolled_up_hours(ledger) == 4 * 48


def test_each_call_gets_on_by_a_day_however_little_time_it_has(ledger, monkeypatch):
    monkeypatch.setattr(polls, "POLLS_AT_ONCE", 1)
    monkeypatch.setattr(polls, "DAYS_AT_ONCE", 1)
    monkeypatch.setattr(rollups, "WORK_SECONDS", 0)
    for day in range(3):
        poll_between(ledger, day * DAY, day * DAY + 4 * HOUR)
    for _ in range(3):
        ledger.roll_up()
    assert rolled_up_hours(ledger) == 4 * 12


@pytest.mark.parametrize("server", ["sqlite", "search"])
@pytest.mark.parametrize("first", [2 * DAY + HOUR, 2 * DAY + 13 * HOUR], ids=["midnight", "noon"])
def test_older_summaries_that_are_restored_later_are_rolled_up(make_ledger, server, first):
    ledger = make_ledger(server)
    poll_between(ledger, first, 4 * DAY - HOUR)
    ledger.roll_up()
    poll_between(ledger, HOUR, first)
    ledger.roll_up()
    assert rolled_up_hours(ledger) == 4 * (4 * 24 - 2)


def test_rolling_up_deletes_no_summary_and_then_rests(ledger, monkeypatch):
    poll_between(ledger, 0, DAY + 4 * HOUR)
    ledger.poll(EPOCH + DAY + 20 * HOUR, SLOTS, complete=False)
    ledger.poll(EPOCH + 3 * DAY, SLOTS, complete=False)
    ledger.flush()
    before = {name: dict(ledger.store.scan(name)) for name in ledger.store.indices("summary-*")}
    ledger.roll_up()
    assert {name: dict(ledger.store.scan(name)) for name in before} == before
    monkeypatch.setattr(rollups, "observe", lambda *_: pytest.fail("it was all done"))
    ledger.roll_up()


def test_a_long_interval_of_the_past_holds_into_a_question_that_has_no_poll(ledger):
    poll_between(ledger, 0, 12 * HOUR, 6 * HOUR)
    poll_between(ledger, 12 * HOUR, 12 * HOUR + 600, 60)
    totals = ledger.ask(since=EPOCH + 2 * HOUR, until=EPOCH + 3 * HOUR).totals
    assert (totals["capacity_core_hours"], totals["unobserved_hours"]) == (4, 0)


@pytest.mark.parametrize("server", ["sqlite", "search"])
def test_summaries_with_no_interval_and_no_reasons_go_by_the_interval_of_today(make_ledger, server):
    ledger = make_ledger(server)
    poll = {"ad_kind": "slot", "interval": 600}
    index(ledger.config, message([poll], "poll", ledger.now, stream="event", keys=["slot#"]))
    for when in (*range(EPOCH, EPOCH + HOUR, 600), *range(EPOCH + 3 * HOUR, EPOCH + 4 * HOUR, 600)):
        ledger.poll(when, [*SLOTS, slot("small", Memory=1)], None, [idle(0)] * (when < EPOCH + HOUR))
        ledger.summary("reasons", when, [{"by": "total", "key": "total", "jobs": 1, "cores": 2, "gpus": 0}])
    for _ in range(2):
        totals = ledger.ask(until=EPOCH + 4 * HOUR).totals
        assert (totals["observed_hours"], totals["unobserved_hours"]) == (2, 2)
        assert hours_of(totals) == {
            "capacity": 10,
            "claimed": 6,
            "no_job": 6,
            "no_demand": 2,
            "waiting": 2,
            "little_memory": 1,
            "unexplained": 1,
        }
        ledger.roll_up()


def test_roll_ups_expire_with_the_summaries(ledger):
    for day in (0, 100):
        poll_between(ledger, day * DAY, day * DAY + 2 * HOUR)
    ledger.roll_up()
    Retention(ledger.store, Index(keep_summaries=120 * DAY)).apply(ledger.now)
    ledger.roll_up()
    assert ledger.store.indices("summary-capacity-*") == ["summary-capacity-2026.04"]
    assert ledger.ask(since=None, until=None).totals["capacity_core_hours"] == 8


def test_the_notify_role_rolls_up(cli, monkeypatch):
    with closing(open_store(cli.config)) as store:
        ledger = Ledger(cli.config, store, monkeypatch)
        ledger.now = time.time()
        poll_between(ledger, 0, DAY)
        ledger.note_last_poll()
        Desk(cli, monkeypatch).poll()
        cli.write_config("interval = 1")
        role = cli.start("consume", "notify")
        done = Condition("by", "is", "total")
        wait_for(lambda: store.count("summary-capacity-*", [done]) == 24, "the roll-up")
        role.terminate()
        assert role.wait() == 0
        assert rolled_up_hours(ledger) == 4 * 24
