"""Jobs against many slots, as the negotiator and the startd would judge them. For the sandbox to run.

Hardly two slots are alike, but a clause reads few attributes. So each clause is evaluated once for each distinct
combination of what it reads in the job and in the slots.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import chain, compress
from operator import or_
from typing import Any, TypeVar

import msgspec

from condorbus.common.ads.values import Ad

from . import language
from .clauses import clauses_of
from .matching import is_true, named_by, restored
from .raw import RawAd, expression, expression_text, is_expression, names_in, reachable, unparse

T = TypeVar("T")
Mask = int
"""A set of slots: bit N stands for the slot at N."""
_Alike = list[int]
"""Slots that a clause cannot tell apart."""
_NAME = r"(?:(?:my|target)\.)?([a-z_]\w*)"
_COMPARED = re.compile(
    rf"(?:^|[(,]|\|\| |&& ){_NAME}(?: [-+] [\w.]+(?:\(\))?)? [<>]=? | [<>]=? {_NAME}(?=$|[),]| \|\|| &&)"
)
"""A name that is one side of an ordering, perhaps with something added to it."""
_IN_A_LOOP = re.compile("evalineachcontext|countmatches")
_BITS = bytes.maketrans(b"01", b"\0\1")


def lowered(ad: Ad) -> RawAd:
    """A converted ad in the form that is matched."""
    return {name.lower(): value for name, value in restored(ad).items()}


def chosen(items: Iterable[T], mask: Mask) -> Iterator[T]:
    return compress(items, f"{mask:b}"[::-1].encode().translate(_BITS))


def mask_of(places: Iterable[int], count: int) -> Mask:
    digits = bytearray(b"0" * (count + 1))
    for at in places:
        digits[count - at] = 49
    return int(digits, 2)


def union(masks: Iterable[Mask]) -> Mask:
    return reduce(or_, masks, 0)


def clauses_in(ad: RawAd, name: str = "requirements") -> list[str]:
    return clauses_of(unparse(ad.get(name, True)), partial(_expression_in, ad))


class Matcher:
    """All ads have their names in lower case."""

    def __init__(self, slots: Sequence[RawAd]) -> None:
        self._slots = slots
        self._known = frozenset().union(*slots)
        self._computed: set[str] = set()
        """Of the names in `_leads`, those that are an expression in some slot."""
        self._leads: dict[str, frozenset[str]] = {}
        self._reaches: dict[str, frozenset[str]] = {}
        self._ladders: dict[object, list[list[_Alike]]] = {}
        self._failing: dict[object, Mask] = {}

    def failing(self, clause: str, job: RawAd) -> Mask:
        """The slots that do not meet this clause of the job's."""
        return self._judged(clause, job, {}, is_policy=False)

    def objections(self, job: RawAd, changes: RawAd | None = None) -> dict[str, Mask]:
        """Each clause by which slots refuse the job, with those slots. `changes` are made to them all."""
        found = ((each, self._judged(each, job, changes or {}, is_policy=True)) for each in self._policies)
        return {clause: mask for clause, mask in found if mask}

    def unmet(self, job: RawAd) -> Mask:
        """The slots that do not meet the job's `Requirements`."""
        return union(self.failing(clause, job) for clause in clauses_in(job))

    def refusing(self, job: RawAd) -> Mask:
        return union(self.objections(job).values())

    def values(self, text: str, job: RawAd) -> list[Any]:
        """Of an expression in the job, for each slot."""
        names, found = self._inputs(text, job), [None] * len(self._slots)
        own = unparse({name: job[name] for name in names & job.keys()})
        for [alike] in self._sorted(range(len(found)), names & self._known, ""):
            value = language.evaluate_in_match(text, own, self._text(alike, names, {}))
            for at in alike:
                found[at] = value
        return found

    @cached_property
    def _policies(self) -> dict[str, list[int]]:
        """Each clause that a slot has in its `Requirements`, with those slots."""
        found, names = defaultdict[str, list[int]](list), self._inputs("requirements && start", {})
        opened = names & {"requirements", "start", *self._computed}
        for [alike] in self._sorted(range(len(self._slots)), opened, ""):
            slot = self._slots[alike[0]]
            # A projected ad may have Start alone, or neither.
            policy = {"requirements": expression("Start") if "start" in slot else True} | slot
            for clause in clauses_in(policy):
                found[clause] += alike
        return found

    def _judged(self, clause: str, job: RawAd, changes: RawAd, *, is_policy: bool) -> Mask:
        names = self._inputs(clause, job)
        own, changed = ({name: ad[name] for name in sorted(names & ad.keys())} for ad in (job, changes))
        if (key := (clause, is_policy, msgspec.json.encode((own, changed)))) in self._failing:
            return self._failing[key]
        read, text = names.intersection(self._known).difference(changed), unparse(own)
        rung = self._threshold(clause, job, read)
        if (of := (clause if is_policy else "", read, rung)) not in self._ladders:
            places = self._policies[clause] if is_policy else range(len(self._slots))
            self._ladders[of] = self._sorted(places, read, rung)

        def holds(alike: _Alike) -> bool:
            sides = text, self._text(alike, read, changed)
            return is_true(language.evaluate_in_match(clause, *(sides[::-1] if is_policy else sides)))

        failed: list[_Alike] = []
        for ladder in self._ladders[of]:
            if holds(ladder[0]):
                failed += ladder[bisect_left(ladder, True, 1, key=lambda each: not holds(each)) :]
            else:
                failed += ladder[: bisect_left(ladder, True, 1, key=holds)]
        self._failing[key] = mask_of(chain.from_iterable(failed), len(self._slots)) if failed else 0
        return self._failing[key]

    def _threshold(self, clause: str, job: RawAd, read: frozenset[str]) -> str:
        """The attribute that the clause only compares with a bound, so that its result changes once as that grows."""
        text = clause.lower()
        for found in _COMPARED.finditer(text):
            start, end = found.span(found.lastindex or 0)
            if (name := text[start:end]) in read and not is_expression(job.get(name)):
                is_once = end == len(text) or not _IN_A_LOOP.search(text, 0, start)
                if is_once and name not in self._inputs(f"{text[:start]} {text[end:]}", job):
                    return name
        return ""

    def _sorted(self, places: Sequence[int], names: frozenset[str], rung: str) -> list[list[_Alike]]:
        """Slots that differ only in the number `rung` are in one ladder, by that number."""
        slots, found = [self._slots[at] for at in places], defaultdict[bytes, dict[Any, _Alike]](dict)
        rungs = [slot.get(rung, "\0") for slot in slots]
        is_number = [type(each) is int or type(each) is float for each in rungs]
        columns = [[slot.get(name, "\0") for slot in slots] for name in names - {rung}]
        others = [0 if is_one else each for each, is_one in zip(rungs, is_number, strict=True)]
        # To Python, 1 equals 1.0 and true. A name that is absent differs from an undefined one.
        keys = map(msgspec.json.encode, zip(others, *columns, strict=True))
        for at, key, height, is_one in zip(places, keys, rungs, is_number, strict=True):
            found[key].setdefault(height if is_one else 0, []).append(at)
        return [[ladder[height] for height in sorted(ladder)] for ladder in found.values()]

    def _text(self, alike: _Alike, names: frozenset[str], changes: RawAd) -> str:
        slot = self._slots[alike[0]]
        return unparse({name: slot[name] for name in names if name in slot} | changes)

    def _inputs(self, text: str, job: RawAd) -> frozenset[str]:
        """All names that it leads to, on either side."""
        if text not in self._reaches:
            self._reaches[text] = frozenset(reachable(names_in(text.lower()), self._led_to))
        names = self._reaches[text]
        if all(names.issuperset(named_by(job[name])) for name in names & job.keys()):
            return names
        return frozenset(reachable(names, lambda name: (*self._led_to(name), *named_by(job.get(name)))))

    def _led_to(self, name: str) -> frozenset[str]:
        if name not in self._leads:
            values = [slot[name] for slot in self._slots if name in slot] if name in self._known else []
            texts = list(filter(is_expression, {each for each in values if type(each) is str}))
            self._computed.update([name] * bool(texts))
            nested = (each for each in values if type(each) is list or type(each) is dict)
            self._leads[name] = frozenset().union(*map(named_by, chain(texts, nested)))
        return self._leads[name]


def _expression_in(ad: RawAd, name: str) -> str | None:
    return expression_text(ad[name]) if is_expression(ad.get(name)) else None
