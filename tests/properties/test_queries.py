"""Made-up constraints select what `classad2` selects, wherever the ads are."""

import math
import random
from collections import Counter
from contextlib import ExitStack, closing
from itertools import product

import msgspec
import pytest

from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.classad.raw import unparse
from condorbus.common.config.settings import Config, Pool
from condorbus.consumers.documents.fields import Fields
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.filter import Filter
from condorbus.consumers.engine.language.operators import ERROR
from condorbus.consumers.engine.language.vocabulary import Vocabulary
from condorbus.consumers.reports.query.question import Query
from condorbus.consumers.store import open_store
from condorbus.consumers.store.conditions import fold
from condorbus.producers.htcondor.workers import Workers
from condorbus.producers.sources.livepools import LivePools
from condorbus.producers.sources.savedads import SavedAds
from tests.consumers.engine.shelf import Shelf
from tests.support import CORPUS, EPOCH, corpus, job, slot

pytest.importorskip("htcondor2")
classad2 = pytest.importorskip("classad2")
PLACES = ["file", "sqlite", "search", "opensearch"]
COMPARISONS = ["==", "!=", "<", "<=", ">", ">=", "=?=", "=!=", "is", "isnt"]
OPERATORS = [*COMPARISONS, "+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", ">>>", "&&", "||", "?:"]
CONSTANTS = [
    *("0", "1", "2", "7", "64", "4611686018427387904", "0.0", "0.5", "2.0", "1e3", "true", "FALSE"),
    *("undefined", "error", '"a"', '"A"', '"b\\"c"', '""', '"1"', "Cpus", "Nothing", "MY.Cpus", "'Name'"),
    *("Nest.a", "Nest.Cpus", "Nest.z", 'Nest["a"]', "Many[0]", "Many[5]", "Nest", "TARGET.Cpus", "Cpus.a"),
]
ODD = [
    "1",
    "2.5",
    "0",
    '"1"',
    '"abc"',
    '"ABC"',
    '"Zed"',
    "true",
    "false",
    "error",
    "Other + 1",
    "TARGET.X > 1",
    None,
]
# Values of one type, at its edges.
EDGES = {
    "Seed": [2**53 - 1, 2**53, 2**53 + 1, -(2**53) - 1, -(2**53), 2**63 - 2, 7, 0],
    "ImageSize": [2**53, 2**53 + 1, 2**63 - 2, 5, 0, -1],
    "Tilt": [0.0, -0.0, 0, 5e-324, -5e-324, 0.1, 1e300, -1.5],
    "Note": [
        "",
        " ",
        "é",
        "É",
        "k",
        "K",
        "\u212a",
        "a*",
        "a.c",
        "abc",
        "a?c",
        "(",
        "\\",
        "x" * 1500,
        "X" * 1500,
        "y" * 9000,
    ],
    "LastMatchTime": [0, 1, 2026, EPOCH - 1, EPOCH, EPOCH + 1, EPOCH + 0.0001, EPOCH * 100, EPOCH * 1000],
}
ODD_NAMES = {
    "slot": "Memory State HasDocker Mixed Words",
    "history": "RequestMemory ProjectName ExitBySignal Mixed",
}


def test_each_operator_gives_what_it_gives_in_classad2():
    chance, ad = random.Random(1), {"Cpus": 4, "Name": "n", "Nest": {"a": 3}, "Many": [1, "x"]}
    scope, vocabulary = classad2.ClassAd(unparse(ad)), Vocabulary("slot", Fields(None, Config().index))

    def made(depth):
        if depth == 0 or (roll := chance.random()) < 0.1:
            return chance.choice(CONSTANTS)
        if roll < 0.25:
            return f"{chance.choice('-+!~')} {made(depth - 1)}"
        if roll < 0.32:
            return f"({made(depth - 1)} ? {made(depth - 1)} : {made(depth - 1)})"
        op, left, right = chance.choice(OPERATORS), made(depth - 1), made(depth - 1)
        text = f"{left} {op} {f'({right})' if op == '!=' else right}"
        return f"({text})" if roll < 0.6 else text

    for _ in range(4000):
        text = made(chance.randint(1, 3))
        try:
            expected = classad2.ExprTree(text).eval(scope)
        except classad2.ClassAdException:
            assert "?:" in text
            continue
        found = Filter(vocabulary, [text]).evaluation.value(ad)
        if isinstance(expected, classad2.Value):
            assert found is (ERROR if expected is classad2.Value.Error else None), text
        elif not isinstance(expected, classad2.ClassAd):
            assert repr(found) == repr(expected), text


def ads_of(kind):
    """Real ones where the corpus is here, and made-up ones whose attributes have values of every type."""
    chance, ads = random.Random(2), []
    if kind == "slot" and (CORPUS / "ospool-2026.ads.gz").exists():
        blocks = [each for each in corpus("ospool-2026.ads").split("\n\n") if 'MyType = "Machine"' in each]
        ads = [classad2.parseOne(each) for each in chance.sample(blocks, 25)]
    elif kind == "history" and (CORPUS / "chtc-jobs.newads.gz").exists():
        ads = chance.sample(list(classad2.parseAds(corpus("chtc-jobs.newads"))), 40)
    for number in range(40):
        ad = classad2.ClassAd(slot(f"odd{number}@example.org") if kind == "slot" else job(number))
        ad["Other"] = number % 3
        for name in ODD_NAMES[kind].split():
            # Which value a number or a boolean was is lost where it is stored as text.
            texts = [
                text for text in ODD if (name, text) not in [("HasDocker", '"1"'), ("ExitBySignal", '"1"')]
            ]
            ad.pop(name, None)
            ad.update({name: classad2.ExprTree(text)} if (text := chance.choice(texts)) else {})
        ads.append(ad)
    return ads


class Constraints:
    """About the attributes that the ads have, with values that they have."""

    def __init__(self, kind, ads, documents):
        self._chance, self._values = random.Random(3), {}
        # The exceptions: a list, and a name that is one of ours. Some values are redacted or depend on the clock.
        left_out = {name.lower() for name in OWN_FIELDS} | {"myaddress", "lastheardfrom", "classadlifetime"}
        for ad, document in zip(ads, documents, strict=True):
            spelt = {name.lower(): value for name, value in document.items()}
            for name in ad:
                value, text = ad.eval(name), spelt.get(f"{name.lower()}_expr", "")
                if (
                    isinstance(value, list)
                    or "time" in text.lower()
                    or "[removed]" in str(spelt.get(name.lower()))
                ):
                    left_out.add(name.lower())
                elif not {name.lower(), f"{name.lower()}_expr", f"{name.lower()}_string"} & spelt.keys():
                    left_out.update([] if value is classad2.Value.Undefined else [name.lower()])
                elif isinstance(value, classad2.ClassAd):
                    for inner in (each for each in value if isinstance(value[each], int | float)):
                        self._values.setdefault(f"{name}.{inner}", []).append(unparse(value[inner]))
                else:
                    plain = "undefined" if isinstance(value, classad2.Value) else unparse(value)
                    self._values.setdefault(name, []).append(plain)
        self._names = sorted(name for name in self._values if name.lower() not in left_out)
        self._varied = [name for name in self._names if len(set(self._values[name])) > 2]
        self._odd = ODD_NAMES[kind].split()

    def made(self, depth=2):
        chance = self._chance
        if depth and (roll := chance.random()) < 0.6:
            parts = [self.made(depth - 1) for _ in range(chance.randint(2, 3))]
            return f"!({parts[0]})" if roll < 0.15 else f"({chance.choice([' && ', ' || ']).join(parts)})"
        name, roll = self._name(), chance.random()
        value = chance.choice(self._values[name] if roll < 0.8 else CONSTANTS[:19])
        name, op = chance.choice([name, name.upper()]), chance.choice([*COMPARISONS, "==", "==", "!=", ">"])
        return chance.choices(
            [
                f"{name} {op} ({value})",
                f"({value}) {op} ({name})",
                name,
                f"{name} * 2 {op} ({self._name()})",
                chance.choice([f"isString({name})", f'regexp("a", {name})', f"int({name}) > 1"]),
            ],
            [30, 5, 3, 2, 1],
        )[0]

    def _name(self):
        return self._chance.choice(self._chance.choice([self._names, self._varied, self._odd, self._odd]))


def selected(text, ads, keys):
    values = map(classad2.ExprTree(text).eval, ads)
    return sorted(
        key for key, value in zip(keys, values, strict=True) if type(value) in (bool, int, float) and value
    )


def read(kind, ads, config, tmp_path):
    """As the file reader gives them, in the order of `ads`."""
    found = []
    for ad in ads:
        (tmp_path / "ad").write_text(repr(ad))
        found.append(SavedAds(config, [str(tmp_path / "ad")], "p").read("p", kind))
    return [each.ads[0] for each in found], [each.keys[0] for each in found]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", ["slot", "history"])
def test_a_constraint_selects_and_counts_what_classad2_does(kind, place, configure, tmp_path):
    config, ads = configure(place), ads_of(kind)
    converted, keys = read(kind, ads, config, tmp_path)
    constraints, sizes = Constraints(kind, ads, converted), set()
    with ExitStack() as stack:
        shelf = Shelf(config, None if place == "file" else stack.enter_context(closing(open_store(config))))
        # In two batches, so that some names get their type from a value that others do not fit.
        shelf.add(kind, converted[-1:], keys=keys[-1:])
        shelf.add(kind, converted[:-1], keys=keys[:-1])
        for _ in range(150):
            text = constraints.made()
            expected = selected(text, ads, keys)
            for parts in ({"columns": ("key",)}, {"show": ("count",)}):
                found = sorted(value for row in shelf.rows(kind, text, **parts) for value in row)
                assert found == ([len(expected)] if "show" in parts else expected), text
            sizes.add(len(expected))
    assert len(sizes) > 20


@pytest.mark.parametrize("place", PLACES)
def test_values_at_the_edges_are_compared_grouped_and_sorted_as_they_are(place, configure):
    config, chance = configure(place), random.Random(4)
    plain = [
        job(n, **{name: chance.choice([*each, None]) for name, each in EDGES.items()}) for n in range(90)
    ]
    ads, keys = [classad2.ClassAd(each) for each in plain], [each["GlobalJobId"] for each in plain]
    with ExitStack() as stack:
        shelf = Shelf(config, None if place == "file" else stack.enter_context(closing(open_store(config))))
        shelf.add("history", plain)
        for name, values in EDGES.items():
            for op, value in product(COMPARISONS[:7], values):
                text = f"{name} {op} ({unparse(value)})"
                assert sorted(shelf.keys("history", text)) == selected(text, ads, keys), text[:80]
            # Without the large ones, the store is left with the zeros alone.
            for where, limit in (((), math.inf), ((f"!({name} > 9 || {name} < -9)",), 9)):
                if name == "Note" and where:
                    continue
                held = [ad[name] for ad in plain if name in ad and (name == "Note" or abs(ad[name]) <= limit)]
                where = (*where, f"{name}!=undefined")
                assert dict(shelf.rows("history", *where, by=name)) == Counter(held), name
                assert shelf.rows("history", *where, show=f"distinct({name})") == [(len(set(held)),)], name
                assert shelf.rows("history", *where, sort=name, columns=name) == [
                    (v,) for v in sorted(held)
                ], name
        for name in ("Seed", "LastMatchTime"):
            held = [ad[name] for ad in plain if name in ad]
            assert shelf.rows("history", show=f"min({name}),max({name})") == [(min(held), max(held))]
        for part in ("é", "k", "*", "a?", "\\"):
            found = [ad["GlobalJobId"] for ad in plain if part in fold(ad.get("Note", ""))]
            assert sorted(shelf.keys("history", f"Note~'{part}'")) == sorted(found), part


def test_a_constraint_selects_on_a_live_pool_what_classad2_does(condor, configure, tmp_path):
    pool, ads = condor(), ads_of("slot")
    pool.advertise(*ads)
    ads = pool.query("Startd")
    config = msgspec.structs.replace(configure(), pools={"p": Pool(collectors=[pool.address])})
    converted, keys = read("slot", ads, config, tmp_path)
    constraints = Constraints("slot", ads, converted)
    with closing(Workers(2)) as workers:
        source = LivePools(config, workers)
        for _ in range(40):
            question = Query.of(kind="slot", where=(text := constraints.made()), columns="key")
            rows = question.answer(Dataset(config, None, source)).rows
            assert [row["key"] for row in rows] == selected(text, ads, keys), text
