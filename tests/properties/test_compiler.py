"""DuckDB gives what `Evaluation` does, which `test_queries.py` holds against `classad2`."""

import random
from itertools import product

import pytest

from condorbus.common.config.settings import Config
from condorbus.consumers.documents.fields import Fields
from condorbus.consumers.engine.filter import Filter
from condorbus.consumers.engine.language.compiler import compiled
from condorbus.consumers.engine.language.vocabulary import Vocabulary
from condorbus.consumers.engine.terms import attribute
from condorbus.consumers.store.local.frame import Frame
from condorbus.consumers.store.local.segments import Segments

pytest.importorskip("classad2")
VOCABULARY = Vocabulary("slot", Fields(None, Config().index))
VALUES = {
    "whole": [0, 1, -7, 2, 2**53 + 1, 2**63 - 1, -(2**63)],
    "part": [0.0, -0.0, 0.5, -2.5, 2.0, 1e300, float(2**53)],
    "note": ["", "a", "A", "k", "\u212a", "é", "É", "1", "true", "a\n", "a'b"],
    "flag": [True, False],
}
VALUES["mixed"] = [*(each for own in VALUES.values() for each in own[:4]), [1, "a"], {"x": 1}]
ATOMS = [
    *VALUES,
    *VALUES,
    "Absent",
    "0",
    "1",
    "-1",
    "3",
    "0.5",
    "2.0",
    "true",
    "undefined",
    '"a"',
    '"K"',
    '"é"',
]
OPERATORS = ["+", "-", "*", "/", "%", "==", "<", "<=", ">", ">=", "=?=", "=!=", "&&", "||", "?:"]
SHORT_FORMS = ["=1", "=2.0", "='2'", "=true", "=A", "~A", "~1", " in (0,k,0.5,false)", "=undefined", "!=É"]


def documents(count):
    chance = random.Random(1)
    made = ({name: chance.choice([*own, None]) for name, own in VALUES.items()} for _ in range(count))
    return [{name: value for name, value in each.items() if value is not None} for each in made]


def trusted(segments, ads, tree, value_of):
    """Checks each row that the compiler is sure of, and counts those."""
    frame = Frame(segments, [*VALUES, "Absent", "ClusterId", "ProcId"])
    value, doubts = compiled(tree, frame, VOCABULARY)
    shown = ", ".join([f"({' OR '.join(doubts) or 'FALSE'})", *value.values()])
    rows = frame.rows(f"SELECT {shown} FROM {frame} ORDER BY entry")
    sure = [(ad, forms) for ad, (is_doubted, *forms) in zip(ads, rows, strict=True) if not is_doubted]
    for ad, forms in sure:
        [found] = [each for each in forms if each is not None] or [None]
        assert (type(found), found) == (type(expected := value_of(ad)), expected), ad
    return len(sure)


def test_each_operator_and_function_in_sql_gives_the_same_value_or_is_doubted():
    chance, ads = random.Random(2), documents(60)
    segments, sure = Segments().plus(ads), 0

    def made(depth):
        if depth == 0:
            return chance.choice(ATOMS)
        one, other, third = (made(chance.randrange(depth)) for _ in range(3))
        return chance.choices(
            [
                f"({one} {chance.choice(OPERATORS)} {other})",
                f"({one} != ({other}))",
                f"({chance.choice('-!')} {one})",
                f"({one} ? {other} : {third})",
                f"{chance.choice(['int', 'real', 'floor', 'ceiling', 'isUndefined'])}({one})",
                f"ifThenElse({one}, {other}, {third})",
            ],
            [20, 2, 3, 2, 2, 1],
        )[0]

    tests = [f"({name}{form})" for name, form in product(VALUES, SHORT_FORMS)]
    for text in [*tests, *(made(chance.randint(1, 3)) for _ in range(600))]:
        evaluation = attribute(VOCABULARY, text).evaluation
        try:
            sure += trusted(segments, ads, evaluation.tree, evaluation.value)
        except AssertionError as error:
            raise AssertionError(text) from error
    assert sure > 650 * 60 / 2


def test_a_pattern_matches_in_sql_what_it_does_in_classad2():
    chance = random.Random(3)
    texts = [
        "".join(chance.choices("aAb1 -]._\t\n\vé", [9] * 10 + [1] * 3, k=chance.randrange(5)))
        for _ in range(40)
    ]
    ads = [{"note": each} for each in texts]
    pieces = [
        r"a",
        r"A",
        r"b",
        r"1",
        r".",
        r"^",
        r"$",
        r"*",
        r"+",
        r"?",
        r"|",
        r"(",
        r")",
        r"(?:",
        r"(?i)",
        r"[a-b]",
        r"[^a]",
        r"[]a]",
        r"[\\d-]",
        r"[a\\]]",
        r"\\d",
        r"\\w",
        r"\\s",
        r"\\S",
        r"\\b",
        r"\\.",
        r"\\1",
        r"{2}",
        r"{,1}",
        r"-",
    ]
    segments, sure = Segments().plus(ads), 0
    for _ in range(300):
        pattern = "".join(chance.choices(pieces, k=chance.randint(1, 4)))
        text = f'regexp("{pattern}", note, "{chance.choice(["", "i"])}")'
        evaluation = Filter(VOCABULARY, [text]).evaluation
        try:
            sure += trusted(segments, ads, evaluation.tree, evaluation.value)
        except AssertionError as error:
            raise AssertionError(text) from error
    assert sure > 300 * 40 / 4


def test_a_long_list_of_jobs_is_one_lookup():
    ads = [{"ClusterId": cluster, "ProcId": proc} for cluster, proc in product(range(30), range(3))]
    ids = [f"{cluster}.{cluster % 4}" for cluster in range(0, 2000, 2)] + list(map(str, range(1, 20, 2)))
    chosen = Filter(Vocabulary("history", Fields(None, Config().index)), jobs=ids)
    assert trusted(Segments().plus(ads), ads, chosen.tree, chosen.evaluation.value) == 90
    assert sum(map(chosen.passes, ads)) == 45
