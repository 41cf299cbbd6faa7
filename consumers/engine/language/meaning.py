"""Turns the conveniences of a query into ClassAd operators and plain values. No ad has a say in that."""

import re
from contextlib import suppress
from datetime import tzinfo

from condorbus.common.ads.derived import DERIVED_FIELDS
from condorbus.common.ads.holds import HOLD_NAMES
from condorbus.common.ads.measures import DATE, Unit, unit_of
from condorbus.common.errors import UsageError
from condorbus.common.system import clock
from condorbus.common.units import DAYS, parse_duration, parse_period, parse_size, parse_time
from condorbus.consumers.documents.fields import safe_name
from condorbus.consumers.documents.jobfields import STATUSES, UNIVERSES

from .operators import COMPARISONS, ERROR, Literal
from .syntax import parse
from .tree import Node, constant, walk
from .vocabulary import Vocabulary

JOB_ID = re.compile(r"([0-9]{1,18})(?:\.(-?[0-9]{1,18}))?")
_CONSTANTS = {"true": True, "false": False, "undefined": None, "error": ERROR}
_SELF = ("my", "self", "root", "toplevel")
_NAMED: dict[str, dict[str, object]] = {
    attribute: {name.lower().replace(" ", ""): code for code, name in names.items()}
    for attributes, names in (
        ("JobStatus LastJobStatus", STATUSES),
        ("JobUniverse", UNIVERSES),
        ("HoldReasonCode LastHoldReasonCode", HOLD_NAMES),
    )
    for attribute in attributes.split()
}
_NUMBER = re.compile(r"[-+]?([0-9]*\.)?[0-9]+(e[-+]?[0-9]{1,2})?")
_HEAD = re.compile(r"([A-Za-z_]\w*)\.?")
_WORD = re.compile(r"[\w.@/:-]+")
_DERIVED_FIGURES = {name.lower() for name, kind in DERIVED_FIELDS.items() if kind == "double"}


class Meaning:
    """`remarks` gathers what a person should hear, should the answer surprise them."""

    def __init__(self, vocabulary: Vocabulary, zone: tzinfo) -> None:
        self.remarks: list[str] = []
        self._vocabulary = vocabulary
        self._zone = zone
        self._now = int(clock.now())

    def of_test(self, node: Node) -> Node:
        """Where a whole test may stand, a number is a job's id."""
        if node.op in ("&&", "||", "!"):
            return node._replace(parts=tuple(map(self.of_test, node.parts)))
        is_id = node.op == "number" and self._vocabulary.family == "job" and JOB_ID.fullmatch(node.value)
        return job_test(node.value) if is_id else self._of(node, None)

    def of_value(self, node: Node) -> Node:
        return self._of(node, None)

    def _of(self, node: Node, unit: Unit | None, *, for_classad2: bool = False) -> Node:
        """`unit` is that of the attributes which the node is compared with."""
        match node.op:
            case "number":
                return constant(_number(node.value))
            case "quantity":
                return constant(self._amount(node.value, unit))
            case "date":
                return constant(parse_time(node.value, self._now, self._zone))
            case "quoted name" if _NUMBER.fullmatch(node.value):
                return constant(node.value)
            case "name" | "quoted name":
                return self._name(node)
            case "word":
                return self._of(parse(node.value), unit, for_classad2=for_classad2)
            case "call" if node.value.lower() == "time" and not node.parts:
                return constant(self._now)
            case "select" if _is_own(node) and not for_classad2:
                return self._name(Node("quoted name", (), safe_name(node.value)))
            case "select" if _is_word(node.parts[0], "target", "parent") and not for_classad2:
                self.remarks.append(f"A query has no {node.parts[0].value}; write {node.value} alone.")
                return constant(None)
            case "=" | "~" if len(node.parts) == 2:
                if for_classad2:
                    raise UsageError("inside a function, write == and quotes in place of =, ~ and `in`")
                return self._literal_test(node.op, *node.parts)
            case "!=" if not for_classad2 and self._is_literal(*node.parts):
                return Node("!", (self._literal_test("!=", *node.parts),))
        if node.op in (*COMPARISONS, "=?=", "=!="):
            unit = self._unit_in(node)
            if not for_classad2 and (special := self._comparison(node, unit)):
                return special
        for_classad2 |= node.op in ("call", "ad")
        parts = tuple(self._of(part, unit, for_classad2=for_classad2) for part in node.parts)
        if (
            node.op == "-"
            and len(parts) == 1
            and parts[0].op == "value"
            and type(parts[0].value) in (int, float)
        ):
            return constant(-parts[0].value)
        return node._replace(parts=parts)

    def _name(self, node: Node) -> Node:
        word = node.value.lower()
        if node.op == "name" and word in _CONSTANTS:
            return constant(_CONSTANTS[word])
        if word == "currenttime" or (node.op == "name" and word in (*DAYS, "now")):
            return constant(self._now if word == "currenttime" else parse_time(word, self._now, self._zone))
        name = self._vocabulary.meant_by(node.value) if node.op == "name" else node.value
        return Node("name", (), self._vocabulary.spelt(name))

    def _comparison(self, node: Node, unit: Unit | None) -> Node | None:
        """Those of an attribute with a value that is not what it would be in a ClassAd."""
        parts = [self._of(part, None) if _is_own(part) else part for part in node.parts]
        name, other = sorted(parts, key=lambda part: part.op != "name")
        if name.op != "name":
            return None
        if _is_word(other, "undefined") and node.op == "==":
            self.remarks.append(
                f"Nothing is == undefined; write {name.value}=undefined for ads that lack it."
            )
        if _is_word(name, "job_id") and other.op == "number" and node.op == "==":
            return self._literal_test("=", name, other)
        is_text = other.op == "value" and type(other.value) is str
        age = other.parts[0] if other.op == "-" and len(other.parts) == 1 else other
        if unit is DATE and (is_text or age.op == "quantity") and node.op in COMPARISONS:
            with suppress(UsageError):
                when = constant(parse_time(age.value, self._now, self._zone))
                return node._replace(parts=tuple(when if p is other else self._name(p) for p in parts))
        if field := self._vocabulary.fixed(name.value):
            if other.op == "date" and field.type != "date":
                raise UsageError(
                    f"{other.value} is a date, and {field.name} is none; put spaces around a minus"
                )
            if other.op == "name" and other.value.lower() in _NAMED.get(field.name, ()):
                self.remarks.append(f"For a code by its name, write {field.name}={other.value}.")
            if field.type in ("keyword", "text") and other.op == "number":
                self.remarks.append(f'{field.name} holds text; write "{other.value}" in quotes.')
            if field.type in ("long", "double", "boolean") and is_text:
                self.remarks.append(f"{field.name} holds no text; try {field.name}={other.value}.")
        return None

    def _is_literal(self, left: Node, word: Node) -> bool:
        """Whether what stands after != is to be read as it would be after =."""
        if word.op != "word":
            return word.op == "quoted name" and not self._vocabulary.is_catalogued(word.value)
        if _is_word(left, "job_id") or word.value.lower() in ("undefined", "(none)"):
            return True
        try:
            parsed = parse(word.value)
        except UsageError:
            return True
        if parsed.op in ("date", "quantity"):
            return True
        if parsed.op == "name":
            return not self._is_attribute(parsed.value)
        if not (head := _HEAD.match(word.value)) or head[0].lower() in (
            f"{each}." for each in (*_SELF, "target")
        ):
            return False
        # A host's name may begin like an attribute's, but nothing is calculated with text.
        field = self._vocabulary.fixed(left.value) if left.op == "name" else None
        is_text = field is not None and field.type in ("keyword", "text")
        return is_text or (bool(_WORD.fullmatch(word.value)) and not self._is_attribute(head[1]))

    def _is_attribute(self, word: str) -> bool:
        is_figure = self._vocabulary.family == "job" and word.lower() in _DERIVED_FIGURES
        return (
            is_figure or word.lower() in (*_CONSTANTS, "currenttime") or self._vocabulary.is_catalogued(word)
        )

    def _literal_test(self, op: str, written: Node, literal: Node) -> Node:
        """For `!=` too, it is the test for equality."""
        left, text, is_bare = self._of(written, None), literal.value, not literal.op.startswith("quoted")
        field = self._vocabulary.fixed(left.value) if left.op == "name" else None
        kind = field.type if field else None
        if op == "~":
            if field and kind not in ("keyword", "text"):
                raise UsageError(f"~ looks for text, and {field.name} holds none")
            return Node("~", (left, constant(Literal(text))))
        if is_bare and text.lower() == "undefined":
            return Node("!", (Node("has", (left,)),))
        if field and field.name == "EndUser" and "@" not in text:
            self.remarks.append(f"A user's name usually has its domain; try user~{text}@.")
        if field and field.name == "job_id" and JOB_ID.fullmatch(text):
            return job_test(text)
        if kind == "date":
            start, end = parse_period(text, self._now, self._zone)
            if start == end:
                return Node("==", (left, constant(start)))
            return Node("&&", (Node(">=", (left, constant(start))), Node("<", (left, constant(end)))))
        typed = None
        if kind not in ("keyword", "text") and (is_bare or field):
            typed = self._typed(text, field.name if field else "", self._unit_in(written))
        if field and typed is None and is_bare and kind not in ("keyword", "text"):
            names = f" or one of {', '.join(list(_NAMED[field.name])[:8])}" if field.name in _NAMED else ""
            holds = {"boolean": "true or false", "object": "a nested ad"}.get(field.type, f"a number{names}")
            raise UsageError(
                f"{field.name} holds {holds}, not {text!r}. Put text in quotes; for an attribute or"
                f" a calculation write {field.name} {'==' if op == '=' else op} ({text})"
            )
        return Node("=", (left, constant(Literal(text, typed))))

    def _typed(self, text: str, name: str, unit: Unit | None) -> float | None:
        word = text.lower().replace(" ", "")
        if (named := (_NAMED.get(name, {}) | {"true": True, "false": False}).get(word)) is not None:
            return named  # type: ignore[return-value]
        if _NUMBER.fullmatch(word):
            return _number(word)
        with suppress(UsageError):
            return self._amount(text, unit) if unit else None
        return None

    def _unit_in(self, node: Node) -> Unit | None:
        """The one that all its attributes with a unit agree on. Beside dates, an amount is in seconds."""
        names = [each.value for each in walk(node) if each.op in ("name", "quoted name", "select")]
        units = {unit for name in names if (unit := unit_of(name, self._vocabulary.kind))}
        if len({(unit.of == "size", unit.worth) for unit in units}) != 1:
            return None
        return units.pop() if len(units) == 1 else Unit("duration", units.pop().worth)

    def _amount(self, text: str, unit: Unit | None) -> float:
        if text.lower().endswith("ago"):
            return parse_time(text, self._now, self._zone)
        if unit is None:
            raise UsageError(f"the unit to turn {text} into is not known here; write a plain number")
        amount = (parse_size(text, "B") if unit.of == "size" else parse_duration(text)) / unit.worth
        return int(amount) if amount.is_integer() and amount < 2**63 else amount


def job_test(text: str) -> Node:
    """For a job's id, a cluster's, or a `GlobalJobId`."""
    if not (found := JOB_ID.fullmatch(text)):
        if text.count("#") < 2:
            raise UsageError(
                f"{text!r} is not a job's id such as 42.0, or a cluster's; tests go after --where"
            )
        return Node("=", (Node("name", (), "GlobalJobId"), constant(Literal(text))))
    numbers = zip(("ClusterId", "ProcId"), found.groups(), strict=True)
    return Node(
        "&&", tuple(Node("==", (Node("name", (), name), constant(int(n)))) for name, n in numbers if n)
    )


def _is_own(node: Node) -> bool:
    return node.op == "select" and _is_word(node.parts[0], *_SELF)


def _is_word(node: Node, *words: str) -> bool:
    return node.op == "name" and node.value.lower() in words


def _number(text: str) -> float:
    is_whole = text.lstrip("+-").isdigit()
    number = int(text) if is_whole and len(text) < 30 else float(text)
    if abs(number) >= (2**63 if is_whole else 1e308):
        raise UsageError(f"{text[:30]} is too large a number")
    return number
