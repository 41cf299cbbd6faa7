import json
import threading
from contextlib import closing

import pytest

from condorbus.common.ads.values import Item
from condorbus.common.bus import open_bus
from condorbus.common.bus.publisher import Publisher
from condorbus.common.errors import RejectedError, UsageError
from condorbus.common.messages import message as wire
from condorbus.common.messages.message import Envelope, decode, encode, zstd
from condorbus.common.messages.patterns import check_pattern
from condorbus.common.messages.topics import LIVE
from condorbus.common.units import MIB
from tests.support import message, slot


@pytest.mark.parametrize("compress", [True, False])
def test_a_message_survives_the_wire(compress):
    sent = message([slot("a", Note="é\n", List=[1, None])])
    assert decode(encode(sent, compress=compress)) == sent


def test_unknown_fields_are_ignored():
    body = {"version": 1, "pool": "p", "kind": "slot", "observed_at": 5, "novelty": [1]}
    assert decode(Envelope("snapshot.p.slot", json.dumps(body).encode())).stream == "snapshot"


@pytest.mark.parametrize(
    ("envelope", "cause"),
    [
        (encode(message([]))._replace(routing_key="snapshot.other.slot"), "routing key says"),
        (encode(message([]))._replace(routing_key="snapshot.p"), "STREAM.POOL.KIND"),
        (encode(message([], version=2)), "version 2"),
        (encode(message([slot("a")], keys=[])), "one key for each"),
        (encode(message([], at=1e30)), "not a time"),
        (Envelope("snapshot.p.slot", b"junk", "zstd"), "zstd"),
        (Envelope("snapshot.p.slot", b'{"version":1,"ads":' + b"[" * 100_000), "nested more than"),
        (
            Envelope("snapshot.p.slot", zstd.compress(b" " * (wire.MAX_BODY_BYTES + 1)), "zstd"),
            "more than",
        ),
    ],
    ids=range(8),
)
def test_a_bad_message_is_rejected_with_its_cause(envelope, cause):
    with pytest.raises(RejectedError, match=cause):
        decode(envelope)


def test_batches_are_cut_by_bytes_and_the_last_gives_their_number(configure):
    config = configure(compress=False)
    items = [Item(f"k{n}", json.dumps({"Pad": "x" * 50_000}).encode()) for n in range(50)]
    with closing(open_bus(config)) as bus, closing(Publisher(config, threading.Event())) as publisher:
        inbox = bus.listen(LIVE)
        publisher.publish(message([], stream="change"), items, gone=["old"])
        envelopes = [delivery.envelope for delivery in iter(lambda: inbox.get(0), None)]
    batches = [decode(envelope) for envelope in envelopes]
    assert all(len(envelope.body) < MIB for envelope in envelopes)
    assert [(each.seq, each.batch, each.batches) for each in batches] == [
        (1, 0, None),
        (2, 1, None),
        (3, 2, 3),
    ]
    assert [key for each in batches for key in each.keys] == [item.key for item in items]
    assert batches[-1].gone == ["old"]


@pytest.mark.parametrize(
    "pattern",
    [
        "snapshot",
        "snapshot.*",
        "snapshots.*.slot",
        "a.b.c.d",
        "snapshot.os*.slot",
        "record.*.job",
        "#.histroy",
    ],
)
def test_a_pattern_that_can_match_nothing_is_refused(pattern):
    with pytest.raises(UsageError, match=r"\.POOL\.\{(slot|history),"):
        check_pattern(pattern)
