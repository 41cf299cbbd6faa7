"""What the records of finished jobs come to."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC

from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Index
from condorbus.common.units import LAST_DATE
from condorbus.consumers.documents.fields import Fields
from condorbus.consumers.engine.filter import Filter
from condorbus.consumers.engine.language.vocabulary import Vocabulary
from condorbus.consumers.engine.selection import Selection, within
from condorbus.consumers.engine.terms import Term, figure, group_key
from condorbus.consumers.health.gaps import holes
from condorbus.consumers.store import Store
from condorbus.consumers.store.aggregates import Figure
from condorbus.consumers.store.conditions import Predicate

from . import history


def history_rows(
    store: Store,
    dimensions: tuple[str, ...],
    since: float = 0,
    until: float = LAST_DATE,
    pools: Collection[str] = (),
) -> list[Ad]:
    """A pool's rows are not `complete` while a schedd has an open gap in that time, or cannot be read."""
    by_pool = accounts(dimensions, within(pools, since, until), store)
    lacking = lacking_schedds(store, "history", since, until, pools)
    for pool, rows in by_pool.items():
        rows[0]["missing"] = lacking.get(pool, [])
    return [
        {"pool": pool, "kind": "history", "complete": pool not in lacking} | row
        for pool, rows in by_pool.items()
        for row in rows
    ]


def accounts(
    dimensions: tuple[str, ...],
    tests: Sequence[Predicate],
    store: Store | None = None,
    at_hand: Sequence[Ad] = (),
) -> dict[str, list[Ad]]:
    """The rows of each pool. The store adds up the jobs that are alike, and the report those sums."""
    vocabulary = Vocabulary("history", Fields(None, Index()))
    selection = Selection(Filter(vocabulary), tests, store, "records-history-*", at_hand)
    names = history.alike_in(dimensions)
    sums: list[tuple[Figure, Term | None]] = [
        figure(vocabulary, f"sum({name})") for name in history.HOURS.values()
    ]
    groups = selection.groups(
        [group_key(vocabulary, name, UTC) for name in names], [*sums, (Figure("count"), None)]
    )
    fields = (*names, *history.HOURS.values(), "count")
    return history.summarise_history((dict(zip(fields, each, strict=True)) for each in groups), dimensions)


def lacking_schedds(
    store: Store, kind: str, since: float, until: float, pools: Collection[str]
) -> dict[str, list[str]]:
    """Of each pool that has any: those with an open gap in that time, or that cannot be read."""
    lacking: defaultdict[str, set[str]] = defaultdict(set)
    for hole in holes(store, kind, pools):
        if hole.overlaps(since, until):
            lacking[hole.pool].add(hole.scope)
    return {pool: sorted(schedds) for pool, schedds in lacking.items()}
