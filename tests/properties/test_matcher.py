"""The matcher, which evaluates a clause for few slots, against `classad2` on every slot."""

import random

import pytest

from condorbus.common.classad import language
from condorbus.common.classad.matcher import Matcher, chosen
from condorbus.common.classad.matching import is_true
from condorbus.common.classad.raw import expression, unparse

pytest.importorskip("htcondor2")
NAMES = ["a", "b", "TARGET.a", "MY.a", "TARGET.b", "c"]
VALUES = [*range(-1, 5), 1.0, 2.5, True, False, None, "1", expression("c + 1")]
FORMS = [
    "({}) && {}",
    "({}) || {}",
    "({}) == {}",
    "ifThenElse({},{},true)",
    "countMatches({},{{[c=1],[c=3]}}) == 1",
]


def drawn_test(chance, depth=0):
    if depth < 2 and chance.random() < 0.6:
        return chance.choice(FORMS).format(drawn_test(chance, depth + 1), drawn_test(chance, depth + 1))
    left, right = (chance.choice([*NAMES, "2", "3.5", f"{chance.choice(NAMES)} - 1"]) for _ in range(2))
    return chance.choice([left, *(f"{left} {sign} {right}" for sign in ("<", "<=", ">", ">=", "==", "is"))])


def drawn_ads(chance):
    return [
        {name: chance.choice(VALUES) for name in chance.sample("ab", chance.randint(0, 2))}
        | {"requirements": expression(drawn_test(chance))}
        for _ in range(3)
    ]


def refuses(own, other):
    return not is_true(language.evaluate_in_match("Requirements ? 1 : 0", unparse(own), unparse(other)))


def test_each_slot_is_judged_as_if_it_were_the_only_one():
    for chance in map(random.Random, range(300)):
        models = drawn_ads(chance)
        slots = [*models, *(model | {"a": size} for model in models for size in range(-1, 6))]
        matcher, places = Matcher(slots), range(len(slots))
        for job in drawn_ads(chance):
            unmet, refusing = (list(chosen(places, each(job))) for each in (matcher.unmet, matcher.refusing))
            assert unmet == [at for at in places if refuses(job, slots[at])], (job, models)
            assert refusing == [at for at in places if refuses(slots[at], job)], (job, models)
