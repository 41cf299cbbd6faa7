"""A message past a limit is refused, and one just within it is stored, both under the caps."""

import json
import sys
from contextlib import closing

import pytest

from condorbus.common.bus import open_bus
from condorbus.common.messages.message import (
    MAX_ADS,
    MAX_ATTRIBUTES,
    MAX_BODY_BYTES,
    MAX_DEPTH,
    MAX_STRING,
    Envelope,
    encode,
    zstd,
)
from condorbus.common.system.jsonsize import MAX_VALUES
from condorbus.common.units import MIB
from tests.support import message, slot

from . import capped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps need Linux")


def plain(ad, count=1, more=""):
    keys = json.dumps(list(map(str, range(count))))
    ads = ",".join([ad] * count)
    return (
        f'{{"version":1,"pool":"p","kind":"slot","observed_at":1,{more}"keys":{keys},"ads":[{ads}]}}'.encode()
    )


def packed(*arguments, **more):
    return zstd.compress(plain(*arguments, **more))


def listing(value, count):
    return '{"a":[' + ",".join([value] * count) + "]}"


def nested(depth, opening="[", closing="]"):
    """An ad whose innermost value is `depth` levels down."""
    return '{"a":' + opening * (depth - 1) + "1" + closing * (depth - 1) + "}"


def wide(count):
    return json.dumps({f"a{n}": n for n in range(count)})


def bomb():
    compressor = zstd.ZstdCompressor(1)
    return b"".join([*(compressor.compress(bytes(MIB)) for _ in range(1024)), compressor.flush()])


PAST = {
    "large body": (lambda: plain("{}") + b" " * MAX_BODY_BYTES, "larger than 16 MiB"),
    "a gibibyte of zeros": (bomb, "unpacks to more than 16 MiB"),
    "millions of objects": (lambda: packed(listing("{}", 5_000_000)), "500,000 values"),
    "millions of strings": (lambda: packed(listing('""', 5_000_000)), "500,000 values"),
    "objects behind escapes": (lambda: packed(listing('"\\\\",{},"\\""', 300_000)), "500,000 values"),
    "millions of gone keys": (lambda: packed("{}", more='"gone":[' + '"k",' * 3_000_000 + '"k"],'), "values"),
    "many ads": (lambda: packed("{}", MAX_ADS + 1), "50,000 ads"),
    "many attributes": (lambda: packed(wide(MAX_ATTRIBUTES + 1)), "100,000 attributes"),
    "one level too deep": (lambda: packed(nested(MAX_DEPTH + 1)), "nested more than 64"),
    "deep ads": (lambda: packed(nested(900, '{"]":', "}")), "nested more than 64"),
    "deeper than the stack": (lambda: packed(nested(200_000)), "nested more than 64"),
    "long string": (lambda: packed(json.dumps({"a": ["x" * (MAX_STRING + 1)]})), "string of more than"),
    "long name": (lambda: packed(json.dumps({"x" * (MAX_STRING + 1): 1})), "string of more than"),
    "long header": (lambda: packed("{}", more=f'"scope":"{"x" * (MAX_STRING + 1)}",'), "string of more than"),
}
WITHIN = {
    "values": (lambda: packed(listing('{"b":[]}', MAX_VALUES // 3 - 10)), 1),
    "commas in strings": (lambda: packed(listing(json.dumps(',"[{' * (MAX_STRING // 4)), 12)), 1),
    "ads": (lambda: packed('{"Cpus":1}', MAX_ADS), MAX_ADS),
    "attributes": (lambda: packed(wide(MAX_ATTRIBUTES)), 1),
    "depth": (lambda: packed(nested(MAX_DEPTH), 1000), 1000),
}


@pytest.mark.parametrize("case", PAST)
def test_a_message_past_a_limit_is_refused_with_the_reason(case, tmp_path):
    make, reason = PAST[case]
    assert reason in capped.run(capped.consume, make(), tmp_path)["refused"]


@pytest.mark.parametrize("case", WITHIN)
def test_a_message_at_a_limit_is_stored(case, tmp_path):
    make, count = WITHIN[case]
    assert capped.run(capped.consume, make(), tmp_path) == {"stored": count}


def test_a_refused_message_is_kept_with_its_reason_and_the_next_is_stored(cli):
    bad = Envelope("change.p.slot", PAST["millions of objects"][0](), "zstd")
    with closing(open_bus(cli.config)) as bus:
        bus.declare()
        bus.publish(bad)
        bus.publish(encode(message([slot("a")])))
        cli("consume", "index", "--drain", expect=1)
        letters = [(each.envelope, each.reason) for each in bus.dead_letters()]
    assert letters == [(bad, "the body has more than 500,000 values")]
    assert cli.keys("slot") == ["a"]
