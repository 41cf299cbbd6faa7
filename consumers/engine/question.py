"""A question is declared once, as a struct. Its command, its address and its Python function come from that."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, ClassVar, NamedTuple, Self, get_args, get_origin

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.errors import UsageError
from condorbus.common.units import TIMES, time_text

from .dataset import Dataset
from .result import Column, Result
from .tables import Block, table_of
from .terms import split_terms

MAX_ROWS = 10**12


def option(text: str, metavar: str = "", *, is_argument: bool = False) -> msgspec.Meta:
    """A `metavar` of TIME takes a program's times too, and one that ends in `,...` a list with commas."""
    return msgspec.Meta(description=text, extra={"metavar": metavar, "is_argument": is_argument})


Texts = tuple[str, ...]
Since = Annotated[str, option(f"Only from this time on: {TIMES}.", "TIME")]
ReportedSince = Annotated[
    str, option(f"From this time on: {TIMES}. Without --until, last-month is that month alone.", "TIME")
]
Until = Annotated[str, option("Only before this time.", "TIME")]
At = Annotated[str, option(f"Show what is stored nearest to this time: {TIMES}.", "TIME")]
Where = Annotated[
    Texts, option("A ClassAd expression, or the short form 'Owner=ann and Memory>=16G'. Repeatable.", "QUERY")
]


class Option(NamedTuple):
    name: str
    type: Any
    default: Any
    """`msgspec.NODEFAULT` where it must be given."""
    text: str
    metavar: str
    is_argument: bool


class Question(msgspec.Struct, frozen=True, kw_only=True):
    """A subclass's docstring describes it to users, and each field with an `option` is one. Raises UsageError."""

    reads_pools: ClassVar[bool] = True
    """Whether it has a use for a live pool."""
    reads_files: ClassVar[bool] = True
    finds_pool: ClassVar[bool] = False
    """Whether, with an empty store, it asks the pool that `run` would."""
    in_a_pipe: ClassVar[str | None] = None
    """Its format there, if not tabs."""
    unwanted: ClassVar[Texts] = ()
    """It has no use for an ad that has all these lines in a file."""

    @classmethod
    def options(cls) -> list[Option]:
        return [
            Option(field.name, kind, field.default, meta.description, **meta.extra)
            for field in msgspec.structs.fields(cls)
            if get_origin(field.type) is Annotated
            for kind, meta in [get_args(field.type)]
        ]

    @classmethod
    def of(cls, **given: Any) -> Self:
        """From options as a command, an address or a program gives them. None leaves one out."""
        known = {each.name: each for each in cls.options()}
        values = {name: _plain(known[name], value) for name, value in given.items() if value is not None}
        if not all(0 <= values.get(name, 0) <= MAX_ROWS for name in ("limit", "offset")):
            raise UsageError(f"a limit and an offset are from 0 to {MAX_ROWS:,}")
        return cls(**values)

    @property
    def is_live(self) -> bool:
        """Whether it asks the collectors that `--pool` names."""
        return self.reads_pools

    def answer(self, data: Dataset) -> Result:
        raise NotImplementedError

    def stream(self, data: Dataset) -> tuple[Result, Iterable[Ad]]:
        """For more rows than memory holds. The rest of the result is final once they are taken."""
        result = self.answer(data)
        return result, result.rows

    def for_table(self) -> Self:
        """As it is asked for a person."""
        return self

    def shown(self, result: Result) -> list[Column]:
        """The columns that a person gets."""
        return result.columns

    def blocks(self, result: Result, *, for_people: bool) -> Iterator[Block]:
        """What a terminal shows, or else a pipe as tab-separated values."""
        yield table_of(result.when, self.shown(result), result.rows, result.total_row)


def _plain(of: Option, value: Any) -> Any:
    if of.metavar == "TIME":
        return time_text(value)
    if of.type == Texts:
        texts = tuple(map(str, [value] if isinstance(value, str | int | float) else value))
        return split_terms(",".join(texts)) if of.metavar.endswith(",...") else texts
    try:
        return str(value) if of.type is str else msgspec.convert(value, of.type, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{of.name} is wrong: {error}") from error
