"""One store's stream, merged into another."""

from contextlib import ExitStack, closing
from datetime import date
from itertools import islice

import pytest

from condorbus.common.ads.derived import Groups
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.events import Gap, Poll
from condorbus.consumers import usage
from condorbus.consumers.backup.merge import merge
from condorbus.consumers.backup.stream import stream_of
from condorbus.consumers.documents.builder import documents
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.health.freshness import LastPoll, last_polls
from condorbus.consumers.health.gaps import Balance, Day, note_gap, open_gaps
from condorbus.consumers.health.spans import Span, note_spans, spans_of
from condorbus.consumers.store import Condition, Put, indices, latest, open_store
from tests.support import EPOCH, index, job, message

JANUARY = {"since": "2026-01-01", "until": "2026-01-02"}
SPAN = Span(ad_kind="history", schedd="ap", start=EPOCH, end=EPOCH + 3600)


class Side:
    def __init__(self, config, store):
        self.config, self.store = config, store

    def add(self, *jobs):
        index(self.config, message(list(jobs), "history", stream="record"))

    def stream(self):
        return stream_of(self.store, self.config)

    def take(self, stream):
        merge(stream, self.store, self.config)

    def records(self, *where):
        return list(self.store.search("records-*", where, order="key"))


@pytest.fixture
def side(configure):
    def make(*servers):
        config = configure(*servers)
        return Side(config, stores.enter_context(closing(open_store(config))))

    with ExitStack() as stores:
        yield make


@pytest.mark.parametrize("server", ["sqlite", "search", "opensearch"])
def test_an_attribute_of_another_type_or_spelling_is_stored_as_if_its_ad_had_come_here(side, server):
    source, target, direct = side(), side(server), side()
    source.add(*(theirs := [job(1, size="big", Flag=7, same=1.5, lot="a", new="x")]))
    theirs += [job(2, size=5, Flag="odd", same="odd", lot=True, size_EXPR="a+b", new=3)]
    source.add(theirs[1])
    for each in (target, direct):
        each.add(job(0, Size=1, flag="yes", same=2, LOT={"a": 1}))
    direct.add(theirs[0])
    direct.add(theirs[1])
    target.take(source.stream())
    assert target.records() == direct.records()
    for test in (Condition("Size", ">", 4.0), Condition("flag", "is", "odd"), Condition("new", "is", "x")):
        assert len(target.records(test)) == 1


def test_a_stopped_merge_vouches_for_nothing_and_can_be_run_again(side):
    def stopped(entries):
        yield from islice(entries, 1100)
        raise UnavailableError("gone")

    source, target = side(), side()
    source.add(*map(job, range(1200)))
    note_spans(source.store, "p", [("file", SPAN)])
    stream = source.stream()
    with pytest.raises(UnavailableError):
        target.take(stream._replace(entries=stopped(stream.entries)))
    assert 0 < len(target.records()) < 1200
    assert list(spans_of(target.store, "history", ())) == []
    assert "has not finished" in " ".join(usage(**JANUARY, config=target.config).result.remarks)
    target.take(source.stream())
    assert target.records() == source.records()
    assert usage(**JANUARY, config=target.config).result.complete


def test_a_stream_vouches_for_no_record_that_came_or_went_while_it_was_read(side):
    def meanwhile(entries):
        for entry in entries:
            yield entry
            if entry.into.startswith("records-"):
                note_spans(source.store, "p", [("file", SPAN)])
                source.store.write([latest.put("expired", "", "history", EPOCH, EPOCH)])

    source, target = side(), side()
    source.add(job(1))
    stream = source.stream()
    target.take(stream._replace(entries=meanwhile(stream.entries)))
    assert list(spans_of(target.store, "history", ())) == []
    assert latest.get(target.store, "expired", "", "history", float) == EPOCH


def test_the_newer_state_stays_but_no_gap_is_lost_or_opened_again(side):
    source, target = side(), side()
    gap = {"ad_kind": "history", "scope": "ap", "reason": "rotation", "start": EPOCH, "end": EPOCH + 9}
    short = Balance("history", "ap", days={date(2026, 1, 5): Day(10, -3, EPOCH)})
    for each, at, balance in ((source, EPOCH, short), (target, EPOCH + 1, Balance("history", "ap"))):
        polls = {kind: LastPoll(Poll(ad_kind=kind, scope="ap"), at, at) for kind in ("history", "job")}
        each.store.write(
            [
                latest.put("balance", "p", "history#ap", at, balance),
                *note_gap("p", Gap(**gap, closed=each is source), at),
                *(latest.put("poll", "p", f"{kind}#ap", at, poll) for kind, poll in polls.items()),
            ]
        )
    target.take(source.stream())
    assert [gap.missing for _, gap in open_gaps(target.store)] == [3]
    assert [last.observed_at for _, last in last_polls(target.store)] == [EPOCH + 1] * 2


def test_job_events_are_vouched_for_only_until_the_backup(side):
    source, target = side(), side()
    last = LastPoll(Poll(ad_kind="job_event", scope="ap"), EPOCH + 60, EPOCH + 60, first_at=EPOCH)
    source.store.write([latest.put("poll", "p", "job_event#ap", EPOCH + 60, last)])
    target.take(source.stream())
    assert last_polls(target.store) == []
    assert [(s.start, s.end) for _, s in spans_of(target.store, "job_event", ())] == [(EPOCH, EPOCH + 60)]


def test_what_an_earlier_release_stored_is_upgraded_beside_todays_records(side):
    source, target = side(), side("search")
    batch = message([job(1), job(600)], "history", stream="record")
    made = documents(batch, Fitter(source.store, source.config.index), Groups())
    old = [{name: each[name] for name in each if name != "ReservedCpus"} for each in made]
    source.store.write(Put(indices.records("history", EPOCH), each["key"], each) for each in old)
    target.add(job(2))
    target.take(source.stream())
    assert [each["ReservedCpus"] for each in target.records()] == [2, 2, 2]
    assert usage(**JANUARY, config=target.config).result.complete
