import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from condorbus.common.ads.catalogue import ATTRIBUTES
from condorbus.common.ads.values import digest_of
from condorbus.common.classad import language
from condorbus.common.classad.raw import expression, unparse
from condorbus.common.config.settings import Index, Secrets
from condorbus.consumers.documents.fitting import Fitter
from condorbus.producers.convert.converter import Converter

from .strategies import ads, any_json, typed

pytest.importorskip("classad2")
INPUTS = st.fixed_dictionaries(
    {"a": st.integers(-9, 9), "B": st.booleans(), "c": st.sampled_from(["", "x,y"])}
)
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "A", "MY.b", "c", "d", "missing", "2", "0.5", '"x"', "true", "undefined", "n.m"]),
    lambda inner: st.one_of(
        st.builds(
            "({} {} {})".format, inner, st.sampled_from(["+", "*", "<", "==", "=?=", "&&", "||"]), inner
        ),
        st.builds("ifThenElse({}, {}, {})".format, inner, inner, inner),
        st.builds("{}({}, {})".format, st.sampled_from(["strcat", "stringListMember"]), inner, inner),
        st.builds('join("-", {{ {}, {} }})'.format, inner, inner),
    ),
    max_leaves=5,
)


def convert(raw):
    return Converter("daemon", Secrets()).convert(raw)


@given(ads)
def test_literals_keep_their_values_and_types_from_the_library_to_json(ad):
    converter = Converter("daemon", Secrets())
    body = converter.encode(converter.convert(language.parse_ad(unparse(ad))))
    assert typed(json.loads(body)) == typed(ad)
    assert not converter.notes


@given(INPUTS, EXPRESSIONS)
def test_an_expression_has_the_value_that_htcondor_gives_it_in_the_whole_ad(inputs, text):
    raw = inputs | {"d": expression("a + 1"), "n": {"m": expression("d * 2")}, "x": expression(text)}
    library = language.bindings("htcondor2").classad
    expected = library.ClassAd(unparse(raw)).eval("x")
    ad = convert(raw)
    assert ad["x_EXPR"] == text
    assert typed(ad.get("x")) == typed(None if isinstance(expected, library.Value) else expected)


@example({"a": 1}, "d", "a")
@example({"a": 1}, "d + a", "a")
@given(INPUTS, EXPRESSIONS, st.sampled_from(["a", "c", "missing", "other_name"]))
def test_an_expression_in_a_nested_ad_has_htcondors_value_or_none(inputs, text, shadowed):
    raw = inputs | {
        "d": expression("a + 1"),
        "inner": {shadowed: 50, "x": expression(text.replace("MY.", ""))},
    }
    library = language.bindings("htcondor2").classad
    expected = library.ClassAd(unparse(raw | {"x": expression("inner.x")})).eval("x")
    found = convert(raw)["inner"].get("x")
    if found is not None or shadowed != "a":
        assert typed(found) == typed(None if isinstance(expected, library.Value) else expected)


@settings(max_examples=40)
@given(st.data(), ads, ads)
def test_neither_the_order_of_attributes_nor_the_ad_before_matters(data, before, ad):
    raw = ad | {"Sum": expression("x0 + x1"), "Copy": expression("Custom0")}
    converter = Converter("daemon", Secrets())
    converter.convert(before | {"Sum": raw["Sum"], "Long": "x" * 70_000})
    shuffled = dict(data.draw(st.permutations(list(raw.items()))))
    assert digest_of(converter.convert(shuffled)) == digest_of(convert(raw))


ALIKE = st.dictionaries(
    st.sampled_from(["a", "A", "b", "c", "d", "missing", "requestmemory", "RequestMemory"]),
    st.sampled_from([1, 1.0, True, "1", 0, False, None, [1], expression("a + 1"), expression("TARGET.x")]),
    max_size=4,
)


@example("string(a)", [{"a": 1}, {"a": 1.0}, {"a": True}, {"A": 0}, {}])
@example("string(a)", [{"a": 0.0}, {"a": -0.0}])
@example("d", [{"d": expression("a + 1"), "a": 1}, {"d": expression("a + 1"), "a": 0}, {"d": 1, "a": 0}])
@given(EXPRESSIONS, st.lists(ALIKE, max_size=6))
def test_a_remembered_value_is_never_that_of_other_inputs(text, inputs):
    converter = Converter("daemon", Secrets())
    for each in inputs * 2:
        raw = each | {"x": expression(text)}
        assert typed(converter.convert(raw)) == typed(convert(raw))


def test_of_two_spellings_the_later_stays_unless_it_is_undefined():
    assert convert({"requestmemory": 1, "RequestMemory": 2}) == {"RequestMemory": 2}
    assert convert({"RequestMemory": 2, "REQUESTMEMORY": 3, "requestmemory": None}) == {"RequestMemory": 3}


@given(st.sampled_from(sorted(ATTRIBUTES)), st.sampled_from([str.lower, str.upper, str.title]))
def test_a_well_known_name_has_one_spelling(name, case):
    assert convert({case(name): 1}) == convert({ATTRIBUTES[name].name: 1})


@given(
    st.sampled_from(["ClaimId", "CLAIMIDS", "transferkey", "Environment", "_condor_privX"]),
    st.lists(st.sampled_from(["ad", "list", "mixed list", "reference"]), max_size=4),
    st.booleans(),
)
def test_a_secret_is_removed_however_it_is_wrapped(name, wrappers, copied):
    raw = {name: "hush", "Copy": expression(f"strcat({name})") if copied else 1}
    for wrapper in wrappers:
        raw = {
            "ad": {"w": raw},
            "list": {"w": [raw]},
            "mixed list": {"w": [expression("1 + 1"), raw]},
            "reference": {
                "w": raw,
                "r": expression("w"),
                "s": expression("string(w)"),
                "u": expression("unparse(w)"),
            },
        }[wrapper]
    ad = convert(raw | {"Name": "kept"})
    assert ad["Name"] == "kept"
    assert "hush" not in json.dumps(ad)


@given(
    st.lists(
        st.sampled_from(["a.b", "a-b", "a b", "A_B", "a_b", "a_b_AD", "Pool", "pool", "_id", ""]), unique=True
    ),
    any_json,
)
def test_no_attribute_is_lost_to_another_of_a_like_name(fresh_store, names, other):
    with fresh_store() as store:
        ad = {name: f"value of {name}" for name in names}
        documents = Fitter(store, Index()).fit([{"Other": other}, ad, {}], ["current-slot"], [])
    assert sorted(documents[1].values()) == sorted(ad.values())
    assert documents[2] == {}
