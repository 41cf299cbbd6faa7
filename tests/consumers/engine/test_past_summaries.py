import random
from contextlib import closing

import pytest

from condorbus.common.units import LAST_DATE
from condorbus.consumers.reports.summary.past import nearest_summaries
from condorbus.consumers.store import open_store
from condorbus.consumers.summaries.summariser import Summariser
from tests.support import EPOCH, Outbox, message, slot

DAY = 86400


@pytest.fixture
def store(each_store):
    with closing(open_store(each_store)) as store:
        yield store


@pytest.fixture
def summarise(each_store, store):
    """Has the real consumer store a summary of slots for each time, and returns what it published."""

    def run(times, pool="p", **fields):
        outbox = Outbox()
        summariser = Summariser(each_store, store, outbox)
        summariser.take_over()
        for when in times:
            ads = [slot(site, GLIDEIN_Site=site) for site in ("total", "10", "9")]
            summariser.handle(message(ads, at=when, pool=pool, **fields))
        store.refresh()
        return [list(rows.values()) for _, rows in outbox.sent]

    return run


def test_it_gives_the_rows_that_were_published_for_each_pool(store, summarise):
    first, second = summarise([EPOCH - 30.0004, EPOCH + 60.9996])
    [other] = summarise([EPOCH + 3 * DAY], pool="P", complete=False)
    far, near = nearest_summaries(store, EPOCH)
    assert (near.rows, near.is_far) == (first, False)
    assert (far.rows, far.is_far, far.offset) == (other, True, 3 * DAY)
    assert [row["key"] for row in near.rows if row["by"] == "site"] == ["9", "10", "total"]
    assert [each.rows for each in nearest_summaries(store, EPOCH + 50, ["p", "nosuch"])] == [second]


def test_it_finds_the_nearest_from_anywhere_and_reads_few_documents(store, summarise, monkeypatch):
    times = [start + 60 * n for start in (EPOCH - 40 * DAY, EPOCH - 1800) for n in range(60)]
    summarise(times)
    read, search = [], store.search

    def counting(*arguments, **settings):
        for document in search(*arguments, **settings):
            read.append(document)
            yield document

    monkeypatch.setattr(store, "search", counting)
    chance = random.Random(1)
    anywhere = [chance.uniform(EPOCH - 60 * DAY, EPOCH + 9 * DAY) for _ in range(10)]
    for when in (0, LAST_DATE, times[59] + 1, (times[59] + times[60]) / 2, *anywhere):
        [found] = nearest_summaries(store, when)
        assert found.rows[0]["observed_at"] == min(times, key=lambda time: abs(time - when))
    read.clear()
    [found] = nearest_summaries(store, EPOCH + 30)
    assert found.offset == -30
    assert len(read) - len(found.rows) < 30


def test_a_kind_whose_summaries_have_expired_has_no_rows(store, summarise):
    assert nearest_summaries(store, EPOCH) == []
    summarise([EPOCH])
    store.drop("summary-slots-2026.01")
    assert nearest_summaries(store, EPOCH) == [("p", "slots", [], 0)]
