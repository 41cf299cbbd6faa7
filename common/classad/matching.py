"""Constraints and two-way matches, by HTCondor's own evaluator, on ads that are already at hand."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from condorbus.common.ads.values import Ad, project
from condorbus.common.errors import RejectedError, UsageError

from . import language
from .raw import RawAd, expression, is_expression, reachable, unparse
from .raw import names_in as names_in


def check_expression(option: str, text: str | None) -> None:
    try:
        if text:
            language.parse_value(text)
    except RejectedError as error:
        raise UsageError(f"{option} is wrong: {error}") from error


def holds(constraint: str, ad: Ad) -> bool:
    return holds_raw(constraint, restored(ad))


def narrowed(ad: Ad, names: Sequence[str]) -> Ad:
    """These attributes and those that they refer to, as a collector would give them. No names means all."""
    texts = {name.lower()[:-5]: str(text) for name, text in ad.items() if name.endswith("_EXPR")}
    wanted = reachable(map(str.lower, names), lambda name: names_in(texts.get(name, "").lower()))
    return project(ad, list(wanted))


def holds_raw(constraint: str, raw: RawAd) -> bool:
    inputs = _inputs(raw, names_in(constraint))
    return _is_true(language.evaluate(unparse(inputs | {language.RESULT: expression(constraint)})))


class JobMatch:
    """One job's ad against slots, as the negotiator and the startd would judge it."""

    def __init__(self, job: RawAd) -> None:
        self._job = unparse({"requirements": True} | {name.lower(): value for name, value in job.items()})
        self._requests = [name[7:] for name in job if re.fullmatch(r"request(?!ed)\w+", name.lower())]
        self._picky = any(name.lower() == "requiregpus" for name in job)
        mentioned = {
            name for value in job.values() if is_expression(value) for name in names_in(unparse(value))
        }
        self._names = {"Requirements", "Start", "AvailableGPUs", *mentioned, *self._requests}

    @property
    def attributes(self) -> list[str]:
        """What it needs of a slot. The collector adds what those refer to. Empty means all."""
        return [] if self._picky else sorted(self._names)

    def needs(self, slot: Ad) -> dict[str, float]:
        """By resource. A request can be an expression, even one about the slot."""
        other = self._text(slot)
        values = {
            name: language.evaluate_in_match(f"Request{name}", self._job, other) for name in self._requests
        }
        return {name: value for name, value in values.items() if isinstance(value, int | float) and value > 0}

    def usable_gpus(self, slot: Ad) -> float | None:
        """How many of the slot's GPUs meet the job's `RequireGPUs`, if it has one."""
        if not self._picky:
            return None
        count = language.evaluate_in_match(
            "countMatches(MY.RequireGPUs, TARGET.AvailableGPUs)", self._job, self._text(slot)
        )
        return count if isinstance(count, int) else 0

    def refusal(self, slot: Ad, carved: Ad | None) -> str | None:
        if not _is_true(language.evaluate_in_match("Requirements", self._job, self._text(slot))):
            return "the job's Requirements"
        # A startd asks its policy a second time, of the dynamic slot that it has carved for the job.
        for each in filter(None, (slot, carved)):
            if not _is_true(language.evaluate_in_match("Requirements", self._text(each), self._job)):
                return "the slot's Requirements"
        return None

    def _text(self, slot: Ad) -> str:
        inputs = _inputs(restored(slot), self._names)
        # A projected ad may have Start alone, or neither.
        inputs.setdefault("requirements", expression("Start") if "start" in inputs else True)
        return unparse(inputs)


def restored(ad: Ad) -> RawAd:
    """A converted ad with its expressions back in their places."""
    raw = {name: restored(value) if isinstance(value, dict) else value for name, value in ad.items()}
    for name, value in ad.items():
        if name.endswith("_EXPR") and isinstance(value, str):
            raw[name.removesuffix("_EXPR")] = expression(value)
    return raw


def _inputs(raw: RawAd, names: Iterable[str]) -> RawAd:
    """These attributes and all that they lead to. The rest of a large ad would only cost time."""
    values = {name.lower(): value for name, value in raw.items()}
    wanted = reachable(map(str.lower, names), lambda name: names_in(unparse(values.get(name, 0)).lower()))
    return {name: values[name] for name in wanted & values.keys()}


def _is_true(value: Any) -> bool:
    return isinstance(value, int | float) and bool(value)
