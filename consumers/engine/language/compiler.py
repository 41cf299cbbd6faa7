"""A query's tree as SQL, in which NULL is undefined.

SQL has no errors and no lists, and its integers do not wrap. So the compiler also gathers the rows in which its SQL is
not to be trusted, and `Evaluation` works those out.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from condorbus.consumers.store.conditions import as_text, fold
from condorbus.consumers.store.local import duck
from condorbus.consumers.store.local.columns import FORMS, TYPES
from condorbus.consumers.store.local.frame import Frame, Value, folded, is_set, number

from .operators import COMPARISONS, Literal
from .tree import Node, equalities
from .vocabulary import Vocabulary

MAX_SQL = 30_000
"""An operator repeats the SQL of its operands, so a deep calculation is left to Python."""
_ROUNDINGS = {"int": "trunc", "floor": "floor", "ceiling": "ceil"}
# What PCRE, which HTCondor uses, and RE2 take alike in a line of ASCII.
_PLAIN_PATTERN = re.compile(
    r"""(?: [$^|] | \\[bB] | \((?:\?:)?
        | (?: [^\\\[(){}*+?$^|] | \\[dDwWsS] | \\\W | \) | \[\^?(?: [^\\\[\]^] | \\[dws](?!-) | \\\W )++\] )
          (?: (?: [*+?] | \{\d{1,2}(?:,\d{0,2})?\} )\?? )?
    )*+""",
    re.VERBOSE,
)


class _InexactError(Exception):
    pass


def compiled(
    tree: Node, frame: Frame, vocabulary: Vocabulary, *, as_test: bool = False
) -> tuple[Value, list[str]]:
    """Its value, and tests for the rows in which that may be wrong."""
    compiler = _Compiler(frame, vocabulary)
    try:
        return compiler.value(Node("&&", (tree,)) if as_test else tree), list(dict.fromkeys(compiler.doubts))
    except _InexactError:
        return {}, ["TRUE"]


def in_its_place(frame: Frame, name: str, stand_ins: Iterable[str]) -> list[str]:
    """Tests for the rows that have the attribute in one of these other fields."""
    found = [is_set(value) for value in map(frame.value, stand_ins) if value]
    return [f"NOT {is_set(frame.value(name))} AND {duck.any_of(found)}"] if found else []


class _Compiler:
    def __init__(self, frame: Frame, vocabulary: Vocabulary) -> None:
        self.doubts: list[str] = []
        self._frame, self._vocabulary = frame, vocabulary

    def value(self, node: Node) -> Value:
        op, parts = node.op, node.parts
        if op == "value" and (node.value is None or type(node.value) in FORMS):
            return {} if node.value is None else {FORMS[type(node.value)]: duck.literal(node.value)}
        if op == "name" and not self._vocabulary.may_be_spelt_otherwise(node.value):
            self.doubts += in_its_place(self._frame, node.value, self._vocabulary.stand_ins(node.value))
            return self._only(self._frame.value(node.value), *FORMS.values())
        if op == "&&":
            return {"bool": duck.all_of(self._truth(self.value(part)) for part in parts)}
        if op == "||":
            return {"bool": duck.any_of(self._alternatives(parts))}
        if op == "=":
            return {"bool": self._among(parts[0], [parts[1].value])}
        if op == "~" and len(parts) == 2:
            own = self._only(self.value(parts[0]), "text").get("text", "NULL::VARCHAR")
            return {"bool": f"contains({folded(own)}, {duck.literal(fold(parts[1].value.text))})"}
        if op == "call" and node.value.lower() == "regexp":
            return self._regexp(*parts)
        found = self._operation(node.value.lower() if op == "call" else op, *map(self.value, parts))
        if sum(map(len, found.values())) > MAX_SQL:
            raise _InexactError
        return found

    def _operation(self, op: str, *values: Value) -> Value:
        match op, values:
            case "!", (one,):
                return {"bool": f"(NOT {self._truth(one)})"}
            case "has", (one,):
                return {"bool": is_set(one)}
            case "isundefined", (one,):
                return {"bool": f"(NOT {is_set(one)})"}
            case "=?=" | "=!=", (one, other):
                same = [
                    f"{one.get(f, 'NULL')} IS NOT DISTINCT FROM {other.get(f, 'NULL')}" for f in one | other
                ]
                return {"bool": f"({'NOT ' * (op == '=!=')}{duck.all_of(same)})"}
            case "?:", (one, other):
                return _chosen(is_set(one), one, other)
            case "?" | "ifthenelse", (test, one, other):
                return _chosen(self._truth(test), one, other)
            case "-", (one,):
                return self._arithmetic("*", self._only(one, "int", "real"), {"int": duck.literal(-1)})
            case "+" | "-" | "*" | "/" | "%", (one, other):
                return self._arithmetic(op, self._numeric(one), self._numeric(other))
            case "real", (one,):
                return {"real": self._sure(number(self._numeric(one)), "TRUE")}
            case _, (one,) if op in _ROUNDINGS:
                real = number(self._numeric(one))
                whole = f"CASE WHEN abs({real}) < {2**53} THEN {_ROUNDINGS[op]}({real})::BIGINT END"
                return {"int": self._sure(whole, "TRUE")}
            case _, (one, other) if op in COMPARISONS:
                return {"bool": self._comparison("=" if op == "==" else op, one, other)}
        raise _InexactError

    def _only(self, value: Value, *forms: str) -> Value:
        self.doubts += [f"{sql} IS NOT NULL" for form, sql in value.items() if form not in forms]
        return {form: sql for form, sql in value.items() if form in forms}

    def _sure(self, sql: str, where: str) -> str:
        """It has to have a value there."""
        self.doubts.append(f"{sql} IS NULL AND {where}")
        return sql

    def _numeric(self, value: Value) -> Value:
        return _as_numbers(self._only(value, "int", "real", "bool"))

    def _truth(self, value: Value) -> str:
        found = self._only(value, "int", "real", "bool").items()
        return duck.first_of(
            (sql if form == "bool" else f"({sql} != 0)" for form, sql in found), "NULL::BOOLEAN"
        )

    def _comparison(self, op: str, left: Value, right: Value) -> str:
        one, other, tests = _as_numbers(left), _as_numbers(right), []
        if "int" in one and "int" in other:
            tests.append(f"({one['int']} {op} {other['int']})")
        if one and other and "real" in one | other:
            tests.append(f"({number(one)} {op} {number(other)})")
        if "text" in left and "text" in right:
            tests.append(f"({folded(left['text'])} {op} {folded(right['text'])})")
        for texts, numbers in ((left, other), (right, one)):
            if "text" in texts and numbers:
                self.doubts.append(f"{texts['text']} IS NOT NULL AND {is_set(numbers)}")
        return duck.first_of(tests, "NULL::BOOLEAN")

    def _arithmetic(self, op: str, one: Value, other: Value) -> Value:
        found = {}
        if "int" in one and "int" in other:
            has_both = f"{one['int']} IS NOT NULL AND {other['int']} IS NOT NULL"
            found["int"] = self._sure(
                f"TRY({one['int']} {'//' if op == '/' else op} {other['int']})", has_both
            )
        if (
            one
            and other
            and (reals := {at: each["real"] for at, each in enumerate((one, other)) if "real" in each})
        ):
            real, is_real = (
                f"({number(one)} {op} {number(other)})",
                is_set({str(a): r for a, r in reals.items()}),
            )
            found["real"] = f"CASE WHEN {is_real} THEN {real} END" if "int" in found else real
            is_odd = f"{is_real} AND {is_set(one)} AND {is_set(other)}" if op == "%" else "FALSE"
            self.doubts.append(f"{is_odd} OR NOT isfinite({found['real']})")
        return found

    def _alternatives(self, parts: Sequence[Node]) -> Iterable[str]:
        """Tests of one thing against many values, as `in` makes them, become one lookup."""
        literals, numbers = defaultdict[str, list[Node]](list), defaultdict[tuple[str, ...], list[Node]](list)
        for part in parts:
            if part.op == "=":
                literals[repr(part.parts[0])].append(part)
            else:
                numbers[tuple(equalities(part))].append(part)
        for tests in literals.values():
            yield self._among(tests[0].parts[0], [each.parts[1].value for each in tests])
        for names, tests in numbers.items():
            if not names or len(tests) < 8:
                yield from (self._truth(self.value(each)) for each in tests)
                continue
            values = [self._only(self.value(Node("name", (), name)), "int") for name in names]
            own = [self._sure(each.get("int", "NULL::BIGINT"), "TRUE") for each in values]
            wanted = [list(equalities(each).values()) for each in tests]
            yield duck.all_of(
                [duck.among(own[0], {each[0] for each in wanted}, "BIGINT")]
                + [duck.among(f"[{', '.join(own)}]", wanted, "BIGINT[]")] * (len(own) > 1)
            )

    def _among(self, left: Node, literals: Sequence[Literal]) -> str:
        tests = []
        for form, sql in self.value(left).items():
            if form == "text":
                tests.append(duck.among(folded(sql), {fold(each.text) for each in literals}, "VARCHAR"))
            else:
                kind = next(kind for kind, name in FORMS.items() if name == form)
                wanted = {value for each in literals for value in _read_as(kind, each)}
                tests.append(duck.among(sql, wanted, TYPES[form]))
        return duck.first_of((f"({each})" for each in tests), "NULL::BOOLEAN")

    def _regexp(self, *parts: Node) -> Value:
        pattern, options = (parts[at].value if at < len(parts) else "" for at in (0, 2))
        is_plain = len(parts) in (2, 3) and all(each.op == "value" for each in parts[::2])
        if not (is_plain and type(pattern) is str and options in ("", "i", "I") and _is_plain(pattern)):
            raise _InexactError
        own = self._only(self.value(parts[1]), "text").get("text", "NULL::VARCHAR")
        odd = (f"contains({own}, chr({code}))" for code in (0, 10, 11))
        self.doubts.append(duck.any_of([f"strlen({own}) != length({own})", *odd]))
        return {"bool": f"regexp_matches({own}, {duck.literal(pattern)}, '{options.lower() or 'c'}')"}


@cache
def _is_plain(pattern: str) -> bool:
    if pattern.isascii() and pattern.isprintable() and _PLAIN_PATTERN.fullmatch(pattern):
        with suppress(duck.EngineError):
            duck.run(f"SELECT regexp_matches('', {duck.literal(pattern)})")
            return True
    return False


def _as_numbers(value: Value) -> Value:
    """A boolean counts as 0 or 1."""
    whole = duck.first_of([value.get("int"), f"{value['bool']}::BIGINT" if "bool" in value else None], "")
    return {form: sql for form, sql in (("int", whole), ("real", value.get("real"))) if sql}


def _chosen(test: str, one: Value, other: Value) -> Value:
    return {
        form: f"CASE {test} WHEN TRUE THEN {one.get(form, 'NULL')} WHEN FALSE THEN {other.get(form, 'NULL')} END"
        for form in one | other
    }


def _read_as(kind: type, literal: Literal) -> list[float]:
    """The values of this type that are `=` to it."""
    found: list[float] = [False, True] if kind is bool else []
    for each in (literal.text, literal.typed) if kind is not bool else ():
        with suppress(TypeError, ValueError, OverflowError):
            found.append(kind(each))
    return [
        each
        for each in found
        if (each == literal.typed or as_text(each) == fold(literal.text))
        and (math.isfinite(each) if kind is float else -(2**63) <= each < 2**63)
    ]
