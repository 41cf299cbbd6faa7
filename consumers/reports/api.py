"""The questions as Python functions."""

import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import config_of
from condorbus.common.config.settings import Config
from condorbus.common.units import parse_zone
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.question import Option, Question, Texts
from condorbus.consumers.engine.result import Result
from condorbus.consumers.engine.terms import split_terms
from condorbus.consumers.index.upgrade import upgrade_for_reading
from condorbus.consumers.store import open_store

from . import QUESTIONS, question_named

log = logging.getLogger(__name__)
_PLACES = ("search", "namespace", "data_dir")
_COMMON = ("timezone", "pool", *_PLACES, "config")
_Parameter = inspect.Parameter


class Rows(Iterator[Ad]):
    """The rows that the command prints from the store as JSON, one by one. Its remarks are logged as warnings."""

    def __init__(self, question: Question, config: Config, pools: Texts, timezone: str | None) -> None:
        rows = self._read(question, config, pools, timezone or config.timezone)
        # Taking the first row now raises an error where the call is.
        self._rows: Iterator[Ad] = chain(list(islice(rows, 1)), rows)

    def __next__(self) -> Ad:
        return next(self._rows)

    @property
    def result(self) -> Result:
        """With `complete`, `remarks`, `totals` and `period`. Rows that were not taken yet are read first, and kept."""
        self._rows = iter(list(self._rows))
        return self._result

    def _read(self, question: Question, config: Config, pools: Texts, timezone: str) -> Iterator[Ad]:
        zone = parse_zone(timezone)
        with closing(open_store(config)) as store:
            upgrade_for_reading(store, config)
            self._result, rows = question.stream(Dataset(config, store, None, pools, zone))
            yield from rows
        for remark in self._result.remarks:
            log.warning("%s", remark)


def _function(name: str) -> Callable[..., Rows]:
    declared = question_named(name)
    common = [_Parameter(each, _Parameter.KEYWORD_ONLY, default=None) for each in _COMMON]
    signature = inspect.Signature([*map(_parameter, declared.options()), *common])

    def ask(*arguments: Any, **options: Any) -> Rows:
        given = {
            name: each for name, each in signature.bind(*arguments, **options).arguments.items() if each != ""
        }
        timezone, pool, *places, config = (given.pop(each, None) for each in _COMMON)
        pools = split_terms(pool if isinstance(pool, str) else ",".join(pool or ()))
        settings = config_of(config, **dict(zip(_PLACES, places, strict=True)))
        return Rows(declared.of(**given), settings, pools, timezone)

    ask.__name__ = ask.__qualname__ = name
    ask.__doc__ = f"{declared.__doc__} It takes the options of `condorbus {name}`, and raises its errors."
    ask.__signature__ = signature  # type: ignore[attr-defined]
    return ask


def _parameter(option: Option) -> _Parameter:
    if option.is_argument and option.type == Texts:
        return _Parameter(option.name, _Parameter.VAR_POSITIONAL)
    kind = _Parameter.POSITIONAL_OR_KEYWORD if option.is_argument else _Parameter.KEYWORD_ONLY
    default = _Parameter.empty if option.default is msgspec.NODEFAULT else option.default
    return _Parameter(option.name, kind, default=default)


query, usage, capacity, report, why, nodes, summary, findings = map(_function, QUESTIONS)
