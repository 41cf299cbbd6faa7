"""The audit with several indexers and producers, and as time passes."""

import time
from contextlib import closing

import msgspec
import pytest

from condorbus.common.ads.jobs import record_key
from condorbus.common.errors import RejectedError
from condorbus.common.system import clock
from condorbus.common.units import day_of
from condorbus.consumers import query, summary, usage
from condorbus.consumers.engine import dataset
from condorbus.consumers.health.gaps import open_gaps
from condorbus.consumers.index.audit import SETTLE_SECONDS
from condorbus.consumers.index.indexer import Indexer
from condorbus.producers.state.file import State
from condorbus.producers.state.ledger import KEYS_SECONDS, Entry, Ledger, Source
from tests.support import EPOCH, Outbox, job, message

SOURCE, DAY = Source("p", "history", "ap"), day_of(EPOCH)


def entries(numbers):
    ads = [job(number) for number in numbers]
    return [Entry(record_key(ad["GlobalJobId"], ad), "ap", ad["CompletionDate"]) for ad in ads]


class Scene:
    """One producer, and an indexer that is never alone."""

    def __init__(self, config, store, ledger):
        self.ledger, self.passed, self._store, self._outbox = ledger, 0, store, Outbox()
        self.indexer = Indexer(config, store, self._outbox)
        self.indexer.take_over()

    def store(self, numbers, pool="p"):
        keys = [entry.key for entry in entries(numbers)]
        self.indexer.handle(
            message(list(map(job, numbers)), "history", stream="record", keys=keys, pool=pool)
        )

    def send(self, numbers, *, lost=()):
        self.ledger.add(SOURCE, entries(numbers))
        self.store([number for number in numbers if number not in lost])

    def count(self, **more):
        counts = [msgspec.structs.replace(each, **more) for each in self.ledger.counts("p")]
        ads, keys = msgspec.json.decode(msgspec.json.encode(counts)), [each.key for each in counts]
        self.indexer.handle(message(ads, "count", clock.now(), stream="event", keys=keys))

    def wait(self, seconds=SETTLE_SECONDS):
        self.passed += seconds
        self.indexer.tick(lambda: False)

    def reread(self, held):
        self.ledger.note_reread(SOURCE, [DAY], clock.now(), {("ap", DAY): held})

    def missing(self):
        self._store.refresh()
        return [gap.missing for _, gap in open_gaps(self._store)]

    def was_asked(self):
        sent, self._outbox.sent = self._outbox.sent, []
        return any(topic == "event.p.refill" for topic, _ in sent)


@pytest.fixture
def scene(each_store, store, tmp_path, monkeypatch):
    with closing(State(tmp_path)) as state:
        scene, monotonic, now = Scene(each_store, store, Ledger(state)), time.monotonic, clock.now
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + scene.passed)
        monkeypatch.setattr(clock, "now", lambda: now() + scene.passed)
        yield scene


def test_records_that_another_indexer_still_holds_are_no_gap(scene):
    for start in range(0, 50, 10):
        scene.send(range(start, start + 10), lost=[start + 9])
        scene.count()
        scene.wait(1)
        scene.store([start + 9])
        scene.wait(59)
    assert (scene.missing(), scene.was_asked()) == ([], False)


def test_a_small_loss_is_not_hidden_by_the_records_that_follow(scene):
    scene.send(range(10), lost=[3])
    scene.count()
    scene.send(range(10, 30))
    scene.wait(SETTLE_SECONDS / 2)
    assert scene.missing() == []
    scene.wait()
    assert (scene.missing(), scene.was_asked()) == ([1], True)


def test_another_sites_copies_of_the_same_schedd_are_no_reason_to_read_again(scene):
    for start in range(0, 50, 10):
        scene.store(range(start, start + 15), pool="other")
        scene.send(range(start, start + 10))
        scene.count()
        scene.wait()
    assert (scene.missing(), scene.was_asked()) == ([], False)


@pytest.mark.parametrize(
    ("held", "asked_after_hours"), [(8, []), (10, [1, 3, 7, 15])], ids=["gone", "refused"]
)
def test_a_day_is_asked_for_again_only_while_the_daemon_has_more_and_ever_more_rarely(
    scene, held, asked_after_hours
):
    scene.send(range(10), lost=[0, 1])
    scene.count()
    scene.wait()
    assert scene.was_asked()
    scene.reread(held)
    asked = []
    for hour in range(1, 20):
        scene.wait(3600)
        scene.count()
        if scene.was_asked():
            asked.append(hour)
            scene.reread(held)
    assert (asked, scene.missing()) == (asked_after_hours, [2])


def test_a_producer_that_knows_less_closes_no_gap(scene, tmp_path):
    scene.send(range(10), lost=[0, 1])
    scene.count()
    scene.wait()
    with closing(State(tmp_path / "standby")) as state:
        scene.ledger = Ledger(state)
        scene.send(range(5, 10))
        scene.count()
        scene.wait()
        assert scene.missing() == [2]
        scene.store([0, 1])
        scene.count()
        scene.wait()
    assert scene.missing() == []


@pytest.mark.parametrize(
    "ask",
    [
        lambda **period: usage(finished=True, by="pool", **period),
        lambda **period: summary(history=True, by="total", **period),
        lambda **period: query("history", show="count", **period),
    ],
    ids=["usage", "summary", "query"],
)
def test_an_answer_does_not_rest_on_a_count_that_came_after_its_rows(
    scene, each_store, store, monkeypatch, ask
):
    def catch_up_first(*arguments, coverage_of=dataset.coverage_of):
        scene.send(range(5, 10))
        scene.count(read_from=EPOCH, read_to=EPOCH + 3600)
        store.refresh()
        return coverage_of(*arguments)

    scene.send(range(5))
    store.refresh()
    monkeypatch.setattr(dataset, "coverage_of", catch_up_first)
    rows = ask(since=EPOCH, until=EPOCH + 3600, config=each_store)
    answer = rows.result.complete, [row.get("jobs") or row["count"] for row in rows]
    # The embedded store can give the rows and the counts of one moment.
    assert answer == (True, [10]) or (store.is_embedded and answer == (False, [5]))


def test_a_name_whose_count_is_in_doubt_is_not_covered_by_its_daemons_other_name(scene, each_store, store):
    def is_complete():
        store.refresh()
        return usage(since=EPOCH, until=EPOCH + 3600, config=each_store).result.complete

    renamed = job(20, "former")
    key = record_key(renamed["GlobalJobId"], renamed)
    scene.ledger.add(SOURCE, [Entry(key, "former", renamed["CompletionDate"])])
    scene.send(range(5))
    scene.count(read_from=EPOCH, read_to=EPOCH + 3600)
    assert not is_complete()
    scene.indexer.handle(message([renamed], "history", stream="record", keys=[key]))
    scene.count(read_from=EPOCH, read_to=EPOCH + 3600)
    assert is_complete()


def test_a_schedd_whose_polls_are_not_stored_yet_has_not_left(scene, each_store, store):
    def is_complete(until):
        store.refresh()
        return usage(since=EPOCH, until=until, config=each_store).result.complete

    scene.send(range(5), lost=[2])
    scene.count(read_from=EPOCH, read_to=EPOCH + 3600)
    assert not is_complete(EPOCH + 3600)
    scene.store([2])
    scene.count(read_from=EPOCH, read_to=(read_to := int(clock.now()) - 30))
    assert (is_complete(read_to), is_complete(read_to + 10)) == (True, False)


def test_a_count_outlives_its_keys_and_is_never_too_high(scene):
    scene.ledger.add(SOURCE, entries([0, 1, 1, 2]))
    scene.wait(KEYS_SECONDS + 1)
    scene.ledger.drop_old_keys()
    for numbers, count in (([1, 2], 3), ([0, 1, 2, 3], 4)):
        scene.ledger.add(SOURCE, entries(numbers))
        assert scene.ledger.counts("p")[0].days == {DAY: count}


def test_a_malformed_count_is_refused(scene):
    row = {"ad_kind": "history", "scope": "ap", "days": {"yesterday": 1}}
    with pytest.raises(RejectedError, match="these are no counts"):
        scene.indexer.handle(message([row], "count", stream="event", keys=["k"]))
