"""Whatever was repeated, late or lost before, one whole snapshot sets the store right."""

from hypothesis import given
from hypothesis import strategies as st

from condorbus.common.ads.values import digest_of
from condorbus.common.config.settings import Config, HostMap
from condorbus.consumers.hostmap.mapper import HostMapper
from condorbus.consumers.hostmap.stored import stored_entries
from condorbus.consumers.index.indexer import Indexer
from tests.support import EPOCH, Outbox, message, schedd, slot

TAKE_OVER = "take over"


def histories(names, values):
    """What a pool held at each poll."""
    return st.lists(st.dictionaries(st.sampled_from(names), st.sampled_from(values)), min_size=2, max_size=4)


def batches(ads, kind, number, **fields):
    """One ad a batch."""
    parts = [[ad] for ad in ads] or [[]]
    return [
        message(
            part,
            kind,
            EPOCH + 60 * number,
            batch=at,
            batches=len(parts) if part is parts[-1] else None,
            **fields,
        )
        for at, part in enumerate(parts)
    ]


def mishaps(messages):
    """Any of them, in any order, any number of times, with new consumers taking over in between."""
    return st.lists(st.sampled_from([*messages, TAKE_OVER]), max_size=12)


def deliver(handler, *steps):
    for step in steps:
        handler.take_over() if step is TAKE_OVER else handler.handle(step)


def slot_poll(number, cpus):
    """The lean snapshot, and the whole ads."""
    lean = [slot(name, Cpus=count) for name, count in cpus.items()]
    snapshot = batches(lean, "slot", number, lean=True)
    changes = batches([ad | {"Detail": ad["Cpus"]} for ad in lean], "slot", number, stream="change")
    for ad, *pair in zip(lean, snapshot, changes, strict=False):
        for each in pair:
            each.digests = [digest_of(ad)]
    return snapshot, changes


@given(st.data(), histories("abc", [1, 2]), st.booleans())
def test_current_becomes_the_last_whole_snapshot_and_stays_so(fresh_store, data, history, with_changes):
    polls = [slot_poll(number, cpus) for number, cpus in enumerate(history)]
    everything = [each for poll in polls for part in poll for each in part]
    snapshot, changes = polls[-1]
    # A consumer gathers a snapshot in memory, so the last one must reach a single consumer.
    noise = data.draw(st.lists(st.sampled_from(everything), max_size=4))
    last = data.draw(st.permutations(snapshot + (changes if with_changes else []) + noise))
    with fresh_store() as store:
        indexer = Indexer(Config(), store, Outbox())
        deliver(indexer, TAKE_OVER, *batches([slot("a", Cpus=9)], "slot", 0, pool="other"))
        deliver(indexer, *data.draw(mishaps(everything)), *last)
        for _ in range(2):
            stored = {(each["pool"], each["key"]): each for each in store.search("current-slot")}
            assert stored.pop(("other", "a"))["Cpus"] == 9
            assert {key: each["Cpus"] for (_, key), each in stored.items()} == history[-1]
            for each in stored.values():
                assert each.get("Detail") == (None if each["partial"] else each["Cpus"])
                assert not (with_changes and each["partial"])
            deliver(indexer, *data.draw(mishaps(everything)))


@given(st.data(), histories("abc", [1, 2]))
def test_current_loses_nothing_to_snapshots_that_are_not_whole_and_complete(fresh_store, data, history):
    first, *later = history
    doubtful = []
    for number, cpus in enumerate(later, 1):
        ads = [slot(name, Cpus=count) for name, count in cpus.items()]
        doubtful += (
            batches(ads, "slot", 2 * number, complete=False) + batches(ads, "slot", 2 * number + 1)[1:]
        )
    with fresh_store() as store:
        deliver(
            Indexer(Config(), store, Outbox()),
            TAKE_OVER,
            *slot_poll(0, first)[0],
            *data.draw(mishaps(doubtful)),
        )
        assert {each["key"] for each in store.search("current-slot")} >= first.keys()


SCHEDDS = histories(["a@one", "b@one", "two"], ["cm1", "cm2", None])


@given(st.data(), st.fixed_dictionaries({"p": SCHEDDS, "q": SCHEDDS}))
def test_the_host_map_follows_the_last_snapshots_and_forgets_nothing(fresh_store, data, pools):
    polls = {
        pool: [
            batches(
                [schedd(*each) for each in hosts.items()], "schedd", 2 * number + (pool == "q"), pool=pool
            )
            # The pools' last polls are the two newest of all.
            for number, hosts in enumerate(history, 4 - len(history))
        ]
        for pool, history in pools.items()
    }
    everything = [each for history in polls.values() for poll in history for each in poll]
    outbox = Outbox()
    with fresh_store() as store:
        mapper = HostMapper(Config(), store, outbox)
        deliver(mapper, TAKE_OVER, *data.draw(mishaps(everything)))
        before = stored_entries(store, HostMap())
        noise = data.draw(st.lists(st.sampled_from(everything), max_size=4))
        deliver(mapper, *data.draw(st.permutations(polls["p"][-1] + polls["q"][-1] + noise)))
        entries, announced = stored_entries(store, HostMap()), len(outbox.sent)
        deliver(mapper, *data.draw(mishaps(everything)))
        assert (stored_entries(store, HostMap()), len(outbox.sent)) == (entries, announced)

    schedds = {each.name: each for entry in entries.values() for each in entry.schedds}
    for name in schedds.keys() | pools["p"][-1].keys() | pools["q"][-1].keys():
        assert schedds[name].listed_by == [pool for pool in "pq" if name in pools[pool][-1]]
        if newest := pools["q"][-1].get(name) or pools["p"][-1].get(name):
            assert schedds[name].collector_host == newest
            assert newest in entries[name.rpartition("@")[2]].hosts
    assert all(entries[machine].hosts or not entry.hosts for machine, entry in before.items())
    heard = {
        machine: (row["hosts"], row["listed_by"]) for _, rows in outbox.sent for machine, row in rows.items()
    }
    assert heard == {entry.machine: (entry.hosts, entry.listed_by) for entry in entries.values()}
