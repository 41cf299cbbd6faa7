"""Merges a stream into a store. It may run beside the service, and can be stopped and run again."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from operator import attrgetter

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Config
from condorbus.common.errors import RejectedError
from condorbus.consumers.health.spans import UPGRADE
from condorbus.consumers.health.transfers import Transfer, end_transfer, note_transfer, unfinished_transfers
from condorbus.consumers.index.upgrade import begin_upgrade, finish_upgrade
from condorbus.consumers.store import Put, Store
from condorbus.consumers.store.indices import FIELDS, HOSTMAP, STATE
from condorbus.consumers.store.rows import map_rows

from .admission import Admission, Rows, rows_of, time_of
from .erasures import Erasures
from .refitting import Refitter
from .staterows import SCOPES, merged_state
from .stream import DELETIONS, FIRST, Entry, Stream

BATCH = 1000
_EARLY = (*DELETIONS, *SCOPES)
"""These vouch for nothing. Without them, a service could refill what was deleted, or keep live jobs for good."""


def merge(stream: Stream, store: Store, config: Config, *, is_move: bool = False) -> Counter[str]:
    """Returns how many documents of each index were left out. If the store refuses some, RejectedError follows.

    The state is held back until all that it vouches for is stored. In a move, the polls go on where they stopped.
    """
    store.check()
    store.prepare()
    if not is_move:
        note_transfer(store, Transfer(stream.source))
    is_old = begin_upgrade(store)
    held: dict[str, dict[str, Ad]] = {index: {} for index in FIRST}
    entries = _holding_back(stream.entries, held)
    # By the first of the others, the state and the registry have been read.
    entries = chain(list(islice(entries, 1)), entries)
    ours, theirs = _state_of(store), rows_of(held[STATE].values())
    admission = Admission(ours, theirs, is_move=is_move)
    store.write(put for put in merged_state(ours, theirs, admission) if put.document["kind"] in _EARLY)
    refitter, erasures = Refitter(store, config.index, held[FIELDS]), Erasures(store)
    left_out, refusal = Counter[str](), None
    for index, group in groupby(entries, attrgetter("into")):
        while batch := list(islice(group, BATCH)):
            if index == HOSTMAP:
                _merge_hosts(store, batch)
                continue
            admitted = list(erasures.without(list(filter(None, map(admission.admit, batch)))))
            left_out[index] += len(batch) - len(admitted)
            try:
                _add(store, refitter, index, admitted)
            except RejectedError as error:
                refusal = error
    theirs = rows_of(held[STATE].values())
    store.write(merged_state(_state_of(store), theirs, admission))
    if is_old or theirs.get(("upgrade", "", UPGRADE), {}).get("value") != "done":
        finish_upgrade(store, config)
    store.seal()
    store.refresh()
    if refusal:
        raise refusal
    for transfer in unfinished_transfers(store):
        if stream.source.has_all_of(transfer.source):
            end_transfer(store, transfer)
    return +left_out


def _holding_back(entries: Iterable[Entry], held: dict[str, dict[str, Ad]]) -> Iterator[Entry]:
    for entry in entries:
        if entry.into in held:
            held[entry.into][entry.id] = entry.document
        else:
            yield entry


def _state_of(store: Store) -> Rows:
    store.refresh()
    return rows_of(document for _, document in store.scan(STATE))


def _add(store: Store, refitter: Refitter, index: str, entries: list[Entry]) -> None:
    if documents := [each.document for each in entries]:
        if index.startswith(("summary-", "events-")):
            map_rows(store, index, documents)
        elif kind := KINDS.get(documents[0]["kind"]):
            refitter.refit(index, kind, documents)
        store.write((Put(*each, replace=False) for each in entries), in_order=False)


def _merge_hosts(store: Store, entries: list[Entry]) -> None:
    known = store.get(HOSTMAP, [each.id for each in entries])
    store.write(
        Put(*each, replace=each.id in known)
        for each in entries
        if each.id not in known or time_of(known[each.id]) < time_of(each.document)
    )
