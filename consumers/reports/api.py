"""Questions to the store, for programs."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice

from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import Place, config_of
from condorbus.common.config.settings import Config
from condorbus.common.units import Time, time_text
from condorbus.consumers.engine.terms import split_terms
from condorbus.consumers.store import open_store

from .query.answer import Answer
from .query.question import Question

log = logging.getLogger(__name__)
Texts = str | Iterable[str]


def query(
    kind: str,
    *jobs: str,
    where: Texts = (),
    since: Time = None,
    until: Time = None,
    at: Time = None,
    timezone: str = "UTC",
    by: Texts = (),
    show: Texts = (),
    sort: Texts = (),
    columns: Texts = (),
    limit: int | None = None,
    offset: int = 0,
    pool: Texts = (),
    search: str | None = None,
    namespace: str | None = None,
    data_dir: Place | None = None,
    config: Place | Config | None = None,
) -> Iterator[Ad]:
    """The rows that `condorbus query` prints from the store as JSON, one by one.

    Each argument is the command's option of that name, and the `CONDORBUS_*` variables apply. What the command
    says beside its rows is logged as warnings. Raises UsageError for a wrong question, and UnavailableError.
    """
    question = Question(
        kind=kind.lower(),
        jobs=tuple(map(str, jobs)),
        where=tuple(filter(None, [where] if isinstance(where, str) else where)),
        since=time_text(since),
        until=time_text(until),
        at=time_text(at),
        timezone=timezone,
        by=_terms(by),
        show=_terms(show),
        sort=_terms(sort),
        columns=_terms(columns),
        limit=limit,
        offset=offset,
        pools=_terms(pool),
    )
    rows = _rows(question, config_of(config, search=search, namespace=namespace, data_dir=data_dir))
    # Taking the first row now raises an error where the call is.
    return chain(list(islice(rows, 1)), rows)


def _rows(question: Question, config: Config) -> Iterator[Ad]:
    with closing(open_store(config)) as store:
        answer = Answer(question, config, store)
        yield from answer.rows()
        for remark in answer.remarks():
            log.warning("%s", remark)


def _terms(given: Texts) -> tuple[str, ...]:
    return split_terms(given if isinstance(given, str) else ",".join(given))
