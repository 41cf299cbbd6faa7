import time

import pytest

from condorbus.common.config.settings import Index
from condorbus.consumers.index.retention import Calendar, Retention
from condorbus.consumers.store import Put, indices, latest, open_store

NOW, DAY = time.time(), 86400


def dated(days):
    """Our sample, summary, event, record and job event indices of so many days ago."""
    when = NOW - days * DAY
    return [
        indices.samples("slot", when),
        indices.summaries("slots", when),
        indices.events(when),
        indices.records("history", when),
        indices.records("job_event", when),
    ]


@pytest.fixture
def kept(store):
    def apply(names, observed_at=NOW, **settings):
        store.write([Put(name, "a", {"pool": "p", "key": "a"}) for name in names])
        Retention(store, Index(**settings)).apply(observed_at)
        store.refresh()
        return [name for name in names if store.count(name)]

    return apply


@pytest.mark.parametrize(("days", "expired"), [(29, []), (33, [0]), (130, [0, 2, 4]), (440, [0, 1, 2, 4])])
def test_each_kind_expires_at_its_own_age_and_records_never(kept, days, expired):
    names = [*dated(days), "current-slot", indices.HOSTMAP]
    assert kept(names) == [name for at, name in enumerate(names) if at not in expired]


def test_records_expire_only_when_configured_and_zero_keeps_anything(kept):
    settings = {"keep_records": 365 * DAY, "keep_samples": 0, "keep_summaries": 0, "keep_events": 0}
    assert kept(dated(440), **settings) == dated(440)[:3]


def test_a_producer_whose_clock_runs_ahead_drops_nothing(kept):
    assert kept(dated(0), observed_at=NOW + 1000 * DAY) == dated(0)


def test_a_name_that_we_would_not_give_is_left_alone(kept):
    names = ["samples-slot-2020.01.01-copy", "samples-slot-2020.01", "events-2020.13"]
    assert kept(names) == names


def test_an_index_that_someone_else_wrote_is_left_alone(configure, search):
    config = configure("search")
    theirs = f"/{config.namespace}-events-2020.01"
    search.request("PUT", f"{theirs}/_doc/1", {"a": 1})
    Retention(open_store(config), Index()).apply(NOW)
    assert search.request("GET", f"{theirs}/_doc/1")["found"]


@pytest.fixture
def run_on(store, monkeypatch):
    """Lets retention look at the clock on each of these days from now. Returns the indices that are left."""
    names = dated(0)
    store.write([Put(name, "a", {"pool": "p", "key": "a"}) for name in names])

    def run(*days, interval=0):
        for day in days:
            store.refresh()
            monkeypatch.setattr(time, "time", lambda day=day: NOW + day * DAY)
            Retention(store, Index()).apply(time.time(), interval)
        store.refresh()
        return [name for name in names if store.count(name)]

    return run


def test_a_clock_that_jumps_deletes_nothing_whether_it_stays_ahead_or_comes_back(run_on):
    assert run_on(0, 540, 540.1, 541, 2, 3) == dated(0)


def test_days_that_pass_after_a_jump_count_again(run_on):
    assert run_on(0, *range(540, 569)) == dated(0)
    assert run_on(*range(569, 574)) == dated(0)[1:]


def test_a_weekly_run_that_gives_its_interval_drops_what_has_expired(run_on):
    assert run_on(*range(0, 43, 7), interval=7 * DAY) == dated(0)[1:]


@pytest.mark.parametrize("kind", ["poll", "summary"])
def test_a_jump_at_the_first_look_into_an_older_store_deletes_nothing(store, run_on, kind):
    store.write([latest.put(kind, "p", "a", NOW, {}), latest.put("summary", "p", "b", NOW + 540 * DAY, {})])
    assert run_on(540) == dated(0)


def test_what_is_written_after_a_jump_ages_as_usual():
    calendar = Calendar(0)
    for now in (1000, 1001, 1002):
        calendar.look(now, 5)
    assert (calendar.since(0), calendar.since(1001)) == (2, 1)
