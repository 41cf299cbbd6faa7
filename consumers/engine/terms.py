"""What the words after `--by`, `--show`, `--sort` and `--columns` stand for."""

import math
import re
from collections.abc import Callable
from datetime import UTC, tzinfo
from typing import Any, NamedTuple, cast

from condorbus.common.ads.measures import Unit, unit_of
from condorbus.common.ads.values import Ad
from condorbus.common.errors import UsageError
from condorbus.consumers.store.aggregates import PERIODS, TIME, Figure, Function, Key
from condorbus.consumers.store.local.frame import Frame, Value

from .language.evaluation import Evaluation
from .language.meaning import Meaning
from .language.operators import COMPARISONS, ERROR
from .language.syntax import parse
from .language.tree import walk
from .language.vocabulary import Vocabulary

MAX_TERMS = 32
_TESTS = {*COMPARISONS, "=", "=?=", "=!=", "~", "has", "!", "&&", "||"}
_NAME = re.compile(r"@?[^\W\d][\w.]*")
_FUNCTION = r"(count|sum|avg|min|max|distinct|median|p(100|\d\d?(?:\.\d+)?))"
_FIGURE = re.compile(rf"{_FUNCTION}\((.+)\)", re.IGNORECASE | re.DOTALL)
_QUOTED = r"""  "(?:[^"\\]|\\.)*+"  |  '(?:[^'\\]|\\.)*+'  """
_PIECE = re.compile(
    rf"{_QUOTED} | \s*+ (?: [+*/%<>=!&|?:~]++ | -(?=\s) | (?<=\S)- ) \s*+ | \s++ | .", re.VERBOSE | re.DOTALL
)
_BEGINS_FIGURE = re.compile(
    rf"{_QUOTED} | (?<![\w.]) (?: {_FUNCTION}\( | count\b ) | [()]", re.VERBOSE | re.IGNORECASE
)


class Term(NamedTuple):
    """An attribute, a part of a nested ad such as `ToE.How`, an expression, or a period."""

    key: Key
    fields: tuple[str, ...]
    """What it needs of a document. The first is its attribute."""
    value: Callable[[Ad], Any]
    is_plain: bool
    """Whether a search server's index has all its values."""
    evaluation: Evaluation | None = None
    """For an expression."""
    cell: Callable[[Frame], Value] | None = None
    """For one that has SQL of its own."""

    @property
    def names(self) -> list[str]:
        """The attributes that it is about."""
        if self.evaluation is None:
            return [self.fields[0]]
        return [each.value for each in walk(self.evaluation.tree) if each.op == "name"]

    def descending(self, is_so: bool) -> "Term":
        return self._replace(key=self.key._replace(descending=is_so))


def split_terms(text: str) -> tuple[str, ...]:
    """Commas separate, and so do spaces that are not beside an operator, but neither inside brackets or quotes."""
    terms, depth = [""], 0
    for piece in _PIECE.findall(text):
        depth = max(0, depth + (piece in "([{") - (piece in ")]}"))
        if not depth and (piece == "," or piece.isspace()):
            terms.append("")
        else:
            terms[-1] += piece
    return tuple(each.strip() for each in terms if each.strip())


def is_expression(vocabulary: Vocabulary, written: str) -> bool:
    return not _NAME.fullmatch(written) and not vocabulary.field(written)


def unit_in(written: str, kind: str) -> Unit | None:
    """An expression has none, whatever name it ends in."""
    return unit_of(written.rpartition(".")[2], kind) if _NAME.fullmatch(written) else None


def attribute(vocabulary: Vocabulary, written: str, zone: tzinfo = UTC) -> Term:
    written = vocabulary.meant_by(written)
    if is_expression(vocabulary, written):
        return _expression(vocabulary, written, zone)
    head, *path = written.split(".")
    if not path or vocabulary.field(written) or not vocabulary.field(head):
        head, path = written, []
    name, field = vocabulary.spelt(head), vocabulary.field(head)
    stand_ins = [each for each in vocabulary.stand_ins(name) if not each.endswith("_EXPR")]
    # Where numbers have come for a field of text, they sort and group as numbers.
    is_typed = field and not path and not any(each.endswith("_NUMBER") for each in stand_ins)
    key = Key(".".join([name, *path]).lower() if path else name, field.type if field and is_typed else None)
    is_plain = not (path or stand_ins) and vocabulary.is_searchable(name)
    return Term(
        key, (name, *stand_ins), lambda document: _part(vocabulary.value(document, name), path), is_plain
    )


def _expression(vocabulary: Vocabulary, written: str, zone: tzinfo) -> Term:
    """Where it is an error, it has no value."""
    evaluation = Evaluation(Meaning(vocabulary, zone).of_value(parse(written)), vocabulary)

    def value(document: Ad) -> Any:
        return _plain(evaluation.value(document))

    return Term(Key(f"({written})"), evaluation.fields, value, False, evaluation)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if value is ERROR or (type(value) is float and not math.isfinite(value)) else value


def group_key(vocabulary: Vocabulary, written: str, zone: tzinfo) -> Term:
    if written.lower() not in PERIODS:
        return attribute(vocabulary, written, zone)
    return attribute(vocabulary, TIME.field)._replace(key=TIME._replace(period=written.lower(), zone=zone))


def figure(vocabulary: Vocabulary, written: str, zone: tzinfo) -> tuple[Figure, Term | None]:
    if written.lower() in ("count", "count()", "count(*)"):
        return Figure("count"), None
    if not (found := _FIGURE.fullmatch(written)):
        raise UsageError(
            f"{written!r} is not a figure; write count, or one of sum, avg, min, max, distinct, count, median"
            " and p95 with an attribute or an expression, as in sum(CoreHr)"
        )
    name, term = found[1].lower(), attribute(vocabulary, found[3].strip(), zone)
    function = cast(Function, "percentile" if found[2] or name == "median" else name)
    if function not in ("count", "distinct"):
        if term.key.type == "boolean" or (term.evaluation and term.evaluation.tree.op in _TESTS):
            term = attribute(vocabulary, f"({found[3].strip()}) ? 1 : 0", zone)
        if term.key.type in ("keyword", "text", "object"):
            raise UsageError(
                f"{written} needs numbers, and {term.key.field} holds none; try distinct or --by"
            )
        # What did not fit a field of reals is no number. A date in milliseconds, say, still is one.
        has_all = term.key.type == "double" or (term.key.type is not None and len(term.fields) == 1)
        term = term._replace(is_plain=has_all and vocabulary.is_searchable(term.key.field))
    return Figure(function, term.key, float(found[2] or 50)), term


def figures_in(written: str) -> tuple[str, list[str]]:
    """Of a calculation such as `sum(CoreHr)/count`: its text with `f0`, `f1`… for its figures, and their texts."""
    outer, found, depth, done = "", list[str](), 0, 0
    for token in _BEGINS_FIGURE.finditer(written):
        if not depth and token[0][0].isalpha():
            outer, done = f"{outer}{written[done : token.start()]}f{len(found)}", token.start()
        elif not depth:
            continue
        depth += token[0].endswith("(") - (token[0] == ")")
        if not depth:
            found.append(written[done : (done := token.end())])
    return (written, []) if depth else (outer + written[done:], found)


def _part(value: Any, path: list[str]) -> Any:
    if not path:
        return value
    if isinstance(value, list):
        return [found for item in value if (found := _part(item, path)) is not None]
    parts = value.items() if isinstance(value, dict) else ()
    return next((_part(part, path[1:]) for name, part in parts if name.lower() == path[0].lower()), None)
