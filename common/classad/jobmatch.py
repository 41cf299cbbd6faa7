"""One job's ad against slots, as the negotiator and the startd would judge it."""

import re
from collections.abc import Sequence
from functools import partial

from condorbus.common.ads.values import Ad

from . import language
from .clauses import clauses_of
from .matching import inputs_of, is_true, restored
from .raw import RawAd, expression, expression_text, is_expression, names_in, unparse

JOB_REFUSES = "the job's Requirements"
SLOT_REFUSES = "the slot's Requirements"


class JobMatch:
    def __init__(self, job: RawAd) -> None:
        self.job = {"requirements": True} | {name.lower(): value for name, value in job.items()}
        self._job = unparse(self.job)
        self._requests = [name[7:] for name in job if is_request(name)]
        self._picky = "requiregpus" in self.job
        mentioned = {
            name for value in job.values() if is_expression(value) for name in names_in(unparse(value))
        }
        self._names = {"Requirements", "Start", "AvailableGPUs", *mentioned, *self._requests}
        self._last: tuple[Ad, RawAd, str] = ({}, {}, "")

    @property
    def attributes(self) -> list[str]:
        """What it needs of a slot. The collector adds what those refer to. Empty means all."""
        return [] if self._picky else sorted(self._names)

    @property
    def clauses(self) -> list[str]:
        return _clauses(self.job)

    def needs(self, slot: Ad) -> dict[str, float]:
        """By resource. A request can be an expression, even one about the slot."""
        values = {name: self.job[f"request{name.lower()}"] for name in self._requests}
        values |= {
            name: self._ask(f"Request{name}", slot) for name, value in values.items() if is_expression(value)
        }
        return {name: value for name, value in values.items() if isinstance(value, int | float) and value > 0}

    def usable_gpus(self, slot: Ad) -> float | None:
        """How many of the slot's GPUs meet the job's `RequireGPUs`, if it has one."""
        if not self._picky:
            return None
        count = self._ask("countMatches(MY.RequireGPUs, TARGET.AvailableGPUs)", slot)
        return count if isinstance(count, int) else 0

    def refusal(self, slot: Ad, carved: Ad | None) -> str | None:
        if not is_true(self._ask("Requirements", slot)):
            return JOB_REFUSES
        # A startd asks its policy a second time, of the dynamic slot that it has carved for the job.
        for each in filter(None, (slot, carved)):
            if not is_true(language.evaluate_in_match("Requirements", self._prepared(each)[1], self._job)):
                return SLOT_REFUSES
        return None

    def meets(self, clauses: Sequence[str], slot: Ad) -> tuple[bool, ...]:
        """Whether each of the job's clauses holds for the slot."""
        return _each_holds(clauses, self._job, self._prepared(slot)[1])

    def objections(self, slot: Ad) -> list[str]:
        """The clauses of the slot's policy that do not hold for the job."""
        inputs, text = self._prepared(slot)
        clauses = _clauses(inputs)
        return [
            each
            for each, holds in zip(clauses, _each_holds(clauses, text, self._job), strict=True)
            if not holds
        ]

    def _ask(self, text: str, slot: Ad) -> object:
        return language.evaluate_in_match(text, self._job, self._prepared(slot)[1])

    def _prepared(self, slot: Ad) -> tuple[RawAd, str]:
        """What the match needs of the slot, and that as text. The same slot is usually asked again."""
        if slot != self._last[0] or not self._last[2]:
            inputs = inputs_of(restored(slot), self._names)
            # A projected ad may have Start alone, or neither.
            inputs.setdefault("requirements", expression("Start") if "start" in inputs else True)
            self._last = dict(slot), inputs, unparse(inputs)
        return self._last[1:]


def is_request(name: str) -> bool:
    return bool(re.fullmatch(r"request(?!ed)\w+", name.lower()))


def _clauses(ad: RawAd) -> list[str]:
    return clauses_of(unparse(ad["requirements"]), partial(_expression_in, ad))


def _expression_in(ad: RawAd, name: str) -> str | None:
    return expression_text(ad[name]) if is_expression(ad.get(name)) else None


def _each_holds(clauses: Sequence[str], own: str, other: str) -> tuple[bool, ...]:
    digits = ", ".join(f'(ifThenElse({clause}, 1, 0) =?= 1 ? "1" : "0")' for clause in clauses)
    found = language.evaluate_in_match(f"strcat({digits})", own, other) if clauses else ""
    return tuple(digit == "1" for digit in found or "0" * len(clauses))
