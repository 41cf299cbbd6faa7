import time

import pytest

from condorbus.common.config import Index
from condorbus.consumers import indices
from condorbus.consumers.retention import Retention
from condorbus.consumers.stores import Put, open_store

NOW, DAY = time.time(), 86400


def dated(days):
    """Our sample, summary, event and record indices of so many days ago."""
    when = NOW - days * DAY
    return [
        indices.samples("slot", when),
        indices.summaries("slots", when),
        indices.events(when),
        indices.records("history", when),
    ]


@pytest.fixture
def kept(store):
    def apply(names, observed_at=NOW, **settings):
        store.write([Put(name, "a", {"pool": "p", "key": "a"}) for name in names])
        Retention(store, Index(**settings)).apply(observed_at)
        store.refresh()
        return [name for name in names if store.count(name)]

    return apply


@pytest.mark.parametrize(("days", "expired"), [(29, []), (32, [0]), (130, [0, 2]), (440, [0, 1, 2])])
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


def test_an_index_that_someone_else_wrote_is_left_alone(configure, opensearch):
    config = configure("opensearch")
    theirs = f"/{config.namespace}-events-2020.01"
    opensearch.request("PUT", f"{theirs}/_doc/1", {"a": 1})
    Retention(open_store(config), Index()).apply(NOW)
    assert opensearch.request("GET", f"{theirs}/_doc/1")["found"]
