"""What the words after `--by`, `--show`, `--sort` and `--columns` stand for."""

import re
from collections.abc import Callable
from datetime import tzinfo
from typing import Any, NamedTuple, cast

from condorbus.common.ads.values import Ad
from condorbus.common.errors import UsageError
from condorbus.consumers.store.aggregates import PERIODS, TIME, Cell, Figure, Function, Key, to_cell

from .language.vocabulary import Vocabulary

MAX_TERMS = 32
_FIGURE = re.compile(r"(count|sum|avg|min|max|distinct|median|p(100|\d\d?(?:\.\d+)?))\((.+)\)", re.IGNORECASE)


class Term(NamedTuple):
    """An attribute, a part of a nested ad such as `ToE.How`, or a period."""

    key: Key
    fields: tuple[str, ...]
    """What it needs of a document. The first is its attribute."""
    value: Callable[[Ad], Any]
    is_plain: bool
    """Whether a store's index has all its values."""

    def cell(self, document: Ad) -> Cell:
        return to_cell(self.value(document), self.key)

    def descending(self, is_so: bool) -> "Term":
        return self._replace(key=self.key._replace(descending=is_so))


def split_terms(text: str) -> tuple[str, ...]:
    """Commas and spaces both separate, but not inside brackets."""
    return tuple(re.findall(r"(?:\([^()]*\)|[^\s,])+", text))


def attribute(vocabulary: Vocabulary, written: str) -> Term:
    written = vocabulary.meant_by(written)
    if not re.fullmatch(r"@?[\w.-]+", written) and not vocabulary.field(written):
        raise UsageError(f"{written!r} is not an attribute's name; only --where can calculate")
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


def group_key(vocabulary: Vocabulary, written: str, zone: tzinfo) -> Term:
    if written.lower() not in PERIODS:
        return attribute(vocabulary, written)
    return attribute(vocabulary, TIME.field)._replace(key=TIME._replace(period=written.lower(), zone=zone))


def figure(vocabulary: Vocabulary, written: str) -> tuple[Figure, Term | None]:
    if written.lower() in ("count", "count()", "count(*)"):
        return Figure("count"), None
    if not (found := _FIGURE.fullmatch(written)):
        raise UsageError(
            f"{written!r} is not a figure; write count, or one of sum, avg, min, max, distinct, count, median"
            " and p95 with an attribute, as in sum(CoreHr)"
        )
    name, term = found[1].lower(), attribute(vocabulary, found[3].strip())
    function = cast(Function, "percentile" if found[2] or name == "median" else name)
    if function not in ("count", "distinct"):
        if term.key.type in ("keyword", "text", "boolean", "object"):
            raise UsageError(
                f"{written} needs numbers, and {term.key.field} holds none; try distinct or --by"
            )
        # What did not fit a field of reals is no number. A date in milliseconds, say, still is one.
        has_all = term.key.type == "double" or (term.key.type is not None and len(term.fields) == 1)
        term = term._replace(is_plain=has_all and vocabulary.is_searchable(term.key.field))
    return Figure(function, term.key, float(found[2] or 50)), term


def _part(value: Any, path: list[str]) -> Any:
    if not path:
        return value
    if isinstance(value, list):
        return [found for item in value if (found := _part(item, path)) is not None]
    parts = value.items() if isinstance(value, dict) else ()
    return next((_part(part, path[1:]) for name, part in parts if name.lower() == path[0].lower()), None)
