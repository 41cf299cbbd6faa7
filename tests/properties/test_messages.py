import json
import threading
from contextlib import closing

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from condorbus.common.ads.values import Item
from condorbus.common.bus import open_bus, publisher
from condorbus.common.errors import RejectedError
from condorbus.common.messages.message import Envelope, Message, decode, encode
from condorbus.common.messages.patterns import TOPICS
from condorbus.common.messages.topics import LIVE
from condorbus.common.system.jsonsize import count_values
from condorbus.common.units import LAST_DATE
from tests.support import message

from .strategies import ads, any_json, nested, strings, typed

WORDS = st.text("az09_-", min_size=1, max_size=5)
ROWS = st.dictionaries(st.text(), st.dictionaries(st.text(), any_json, max_size=3), max_size=3)
HEADERS = st.builds(
    Message,
    stream=st.sampled_from(list(TOPICS)),
    pool=WORDS,
    kind=WORDS,
    observed_at=st.floats(0, LAST_DATE),
    scope=st.text(),
    seq=st.integers(0, 2**63),
    complete=st.booleans(),
    young_since=st.none() | st.floats(0, LAST_DATE),
    gone=st.lists(st.text(), max_size=2),
)


@given(HEADERS, ROWS, st.booleans())
def test_a_message_comes_back_as_it_was_sent(header, rows, compress):
    sent = msgspec.structs.replace(header, keys=list(rows), ads=list(rows.values()))
    received = decode(encode(sent, compress=compress))
    assert received == sent
    assert typed(received.ads) == typed(sent.ads)


@given(ads, st.booleans(), st.integers(0, 10_000), st.integers(0, 5), st.binary(max_size=3))
def test_a_damaged_message_is_refused_or_is_sound(ad, compress, at, lost, put):
    envelope = encode(message([ad], at=1, keys=["k"]), compress=compress)
    at %= len(envelope.body)
    damaged = envelope._replace(body=envelope.body[:at] + put + envelope.body[at + lost :])
    try:
        received = decode(damaged)
    except RejectedError as error:
        assert damaged != envelope
        assert str(error)
    else:
        assert decode(encode(received)) == received


@pytest.mark.parametrize(
    ("ad", "cause"),
    [(b"7", "Expected `object`"), (b'{"a":' * 70 + b"1" + b"}" * 70, "nested more than")],
    ids=["number", "deep"],
)
def test_a_record_meets_the_same_limits(ad, cause):
    sent = message([], "history", stream="record", keys=["k"])
    sent.ads = [msgspec.Raw(ad)]
    with pytest.raises(RejectedError, match=cause):
        decode(encode(sent))


def test_a_message_without_its_version_or_with_more_after_it_is_refused():
    with pytest.raises(RejectedError, match="version"):
        decode(Envelope("change.p.slot", b'{"pool": "p", "kind": "slot", "observed_at": 1}'))
    envelope = encode(message([]))
    with pytest.raises(RejectedError, match="one zstd frame"):
        decode(envelope._replace(body=envelope.body * 2))


@given(nested(strings | st.integers()), st.sampled_from([None, 1]))
def test_values_are_counted_as_a_walk_would(value, indent):
    def walk(each):
        yield each
        for member in each.values() if type(each) is dict else each if type(each) is list else ():
            yield from walk(member)

    found = list(walk(value))
    empty = sum(each in ([], {}) for each in found)
    assert count_values(json.dumps(value, indent=indent).encode()) == len(found) - 1 + empty


@settings(max_examples=30)
@given(st.lists(ads, max_size=8), st.lists(strings, max_size=4), st.integers(1, 400))
def test_batches_of_any_size_add_up_to_what_was_published(configure, monkeypatch, sent, gone, size):
    monkeypatch.setattr(publisher, "BATCH_BYTES", size)
    config = configure()
    items = [Item(str(n), msgspec.json.encode(ad)) for n, ad in enumerate(sent)]
    with closing(open_bus(config)) as bus, closing(publisher.Publisher(config, threading.Event())) as sender:
        inbox = bus.listen(LIVE)
        sender.publish(message([], stream="change"), items, gone)
        batches = [decode(each.envelope) for each in iter(lambda: inbox.get(0), None)]
        inbox.close()
    assert [ad for each in batches for ad in each.ads] == sent
    assert [key for each in batches for key in each.gone] == gone
    assert [each.batch for each in batches] == list(range(batches[-1].batches))
