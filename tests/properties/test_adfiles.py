"""Fuzzes the readers: with sound files saved in many ways, with damaged ones and with noise."""

import bz2
import gzip
import io
import json
import lzma

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from condorbus.common.classad.raw import unparse
from condorbus.common.config.settings import Secrets
from condorbus.common.messages.message import decode, encode
from condorbus.producers import adfiles
from condorbus.producers.adfiles import Entry, Problem, literals, longform, read_ads
from condorbus.producers.convert.converter import Converter
from tests.support import message, xml

from .strategies import ads, typed

pytest.importorskip("classad2")


def old_syntax(value):
    if isinstance(value, str):
        return '"' + value.replace('"', '\\"') + '"'
    if isinstance(value, list):
        return "{ " + ",".join(map(old_syntax, value)) + " }"
    if isinstance(value, dict):
        return "[ " + "; ".join(f"{name} = {old_syntax(item)}" for name, item in value.items()) + " ]"
    return str(value)


def long(ad):
    return "".join(f"{name} = {old_syntax(value)}\n" for name, value in ad.items())


WRITERS = {
    "long": lambda ad: long(ad) + "\n",
    "history": lambda ad: long(ad) + "*** Offset = 0\n",
    "new": lambda ad: unparse(ad) + "\n",
    "json": lambda ad: json.dumps(ad, indent=2, ensure_ascii=False) + "\n,\n",
    "jsonl": lambda ad: json.dumps(ad) + "\n",
    "xml": lambda ad: xml(ad) + "\n",
}
PIECES = st.sampled_from(
    [bytes([byte]) for byte in b"\"'\\[]{}()<>=,;: \n\r\0\x1a\xff\xc3ae1.-"]
    + [
        b"/*",
        b"*/",
        b"//",
        b"***",
        b"<c>",
        b"</c>",
        b"<!--",
        b"&#0;",
        b"\\u0000",
        b"\\ud800",
        b"\\351",
        b"1e999",
    ]
    + [b'"\\/Expr(', b')\\/"', b'<a n="x">', b"<e>", b"</e>", b"x = ", b"\xff\xfe", b"\x1f\x8b", b"BZh"]
)
NOISE = st.lists(PIECES, max_size=4).map(b"".join)
PACKERS = st.sampled_from(
    [bytes, bytes, gzip.compress, bz2.compress, lambda data: lzma.compress(data, preset=0)]
)


def read(data):
    return list(read_ads(io.BufferedReader(io.BytesIO(data))))


def can_be_written(form, ad):
    """The old syntax cannot tell a backslash that ends a string in a list from one that escapes a quote."""
    inner = [value for value in ad.values() if isinstance(value, list | dict)]
    return form not in ("long", "history") or '\\\\"' not in json.dumps(inner)


def check_usable(found):
    """Whatever a reader yields has a reason, or converts to an ad that crosses the bus."""
    converter = Converter("job", Secrets())
    for each in found:
        assert each.line >= 1
        if isinstance(each, Problem):
            assert each.reason
        else:
            ad = json.loads(converter.encode(converter.convert(each.raw)))
            assert decode(encode(message([ad], keys=["k"]))).ads == [ad]


@pytest.mark.parametrize("form", WRITERS)
@settings(max_examples=50)
@given(
    data=st.data(),
    line_end=st.sampled_from(["\n", "\r\n", "\r", " \n", "\r\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]),
    between=st.sampled_from(["", "\n\n", " \t\n", "$ condor_status\n\n"]),
    pack=PACKERS,
    chunk=st.sampled_from([1, 7, 4096]),
)
def test_ads_come_back_however_the_file_was_saved(form, data, line_end, encoding, between, pack, chunk):
    sent = data.draw(st.lists(ads.filter(lambda ad: can_be_written(form, ad)), min_size=1, max_size=3))
    text = "".join(between + WRITERS[form](ad) for ad in sent).replace("\n", line_end)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adfiles.text, "CHUNK_BYTES", chunk)
        patch.setattr(adfiles, "HEAD_CHARACTERS", 100)
        found = read(pack(text.encode(encoding)))
    assert [each if isinstance(each, Problem) else typed(each.raw) for each in found] == typed(sent)


@pytest.mark.parametrize("form", WRITERS)
@settings(max_examples=60)
@given(
    ad=ads, edits=st.lists(st.tuples(st.integers(0, 1000), st.integers(0, 6), NOISE), min_size=1, max_size=3)
)
def test_damage_spares_the_ad_before_and_never_loses_the_next_in_silence(form, ad, edits):
    first, middle, last = (WRITERS[form](each).encode() for each in ({"Name": "a"}, ad, {"Name": "c"}))
    body = middle.rstrip(b"\n,")
    ending = middle[len(body) :]
    for at, lost, noise in edits:
        at %= len(body) + 1
        body = body[:at] + noise + body[at + lost :]
    found = read(first + body + ending + last)
    check_usable(found)
    assert found[0].raw == {"Name": "a"}
    assert any(isinstance(each, Problem) or each.raw.get("Name") == "c" for each in found)


@settings(max_examples=300)
@given(
    st.sampled_from([b"", b"x = ", b"[x = ", b'{"x": ', b'<c><a n="x">']),
    st.lists(PIECES, max_size=20),
    PACKERS,
    st.integers(0, 9),
)
def test_noise_gives_only_reasons_and_usable_ads(start, pieces, pack, cut):
    data = pack(start + b"".join(pieces))
    check_usable(read(data[: len(data) - cut]))


@pytest.mark.parametrize("form", ["new", "json", "jsonl", "xml"])
@settings(max_examples=30)
@given(ad=ads, cut=st.integers(0, 1000))
def test_an_ad_that_is_cut_off_is_reported_and_never_read_in_part(form, ad, cut):
    text = WRITERS[form](ad).rstrip("\n,")
    first, *rest = read((WRITERS[form]({"Name": "a"}) + text[: 3 + cut % (len(text) - 3)]).encode())
    assert first == Entry(1, {"Name": "a"})
    assert [type(each) for each in rest] == [Problem]


PIECES = ['"', "\\", " = ", "=", "\n", " ", "\t", ",", ":", "}", "\0", "é", "x", "1", "-", ".", "E", "u0041"]
NOISE = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
VALUES = st.one_of(
    st.sampled_from(["true", "TRUE", "null", "undefined", "-0", "007", "1E5", "1.5E+00", "1E999", "9" * 24]),
    st.sampled_from(["1 + 2", "1-2", "[ a = 1 ]", "{}", '"a" + "b"', "time()", "2 ", "-0.0", "2."]),
    NOISE,
    NOISE.map('"{}"'.format),
    (st.integers() | st.floats()).map(repr),
)
LINES = st.builds("{} = {}".format, st.sampled_from([*"ABCDEa_", "'a b'", "a.b", " A", "é", "# A"]), VALUES)


@settings(max_examples=3000)
@example('A":1\nB = 2')
@example('A = "\n, =  =  = "')
@given(st.lists(LINES | LINES | NOISE, max_size=3).map("\n".join))
def test_the_quick_way_through_a_record_gives_what_the_careful_one_does(text):
    careful = longform.parse_carefully(list(filter(str.strip, text.split("\n"))), 1, "***")
    assert repr(longform.parse_record(text, "***")) == repr(careful)


def test_an_ordinary_record_takes_the_quick_way():
    text = 'A = 1\nB = x + 1\nC = "C:\\temp"\nD = -1.5E+00\nE = "say \\"hi\\""\nF = false'
    raw = literals.parse(text, lambda line: (line[0], "other"))
    assert raw == {"A": 1, "B": "other", "C": "C:\\temp", "D": -1.5, "E": "other", "F": False}
