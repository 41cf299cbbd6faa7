"""Puts and deletes, inside a transaction. A document lands in the last block of its index."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from condorbus.common.ads.values import Ad
from condorbus.common.units import MIB
from condorbus.consumers.store.base import Delete, Put
from condorbus.consumers.store.local.segment import (
    BLOCK_BYTES,
    LINE_BITS,
    MAX_LINES,
    Line,
    Segment,
    UnreadableError,
    as_line,
    pack,
    unpack,
)

from .catalog import Catalog

OPEN_BYTES = MIB // 8
"""An index's last block takes more documents while it is smaller, so those that come one by one pack well too."""


def write(catalog: Catalog, changes: Iterable[Put | Delete]) -> None:
    by_index = defaultdict[str, dict[str, Put | Delete]](dict)
    for change in changes:
        earlier = by_index[change.into].get(change.id)
        if earlier is None or isinstance(change, Delete) or change.replace:
            by_index[change.into][change.id] = change
        elif isinstance(earlier, Delete):
            by_index[change.into][change.id] = change._replace(replace=True)
    for index, last in by_index.items():
        _write_index(catalog, index, last)


def is_open(segment: Segment) -> bool:
    return not (segment.file or segment.damage) and segment.size < OPEN_BYTES


def _write_index(catalog: Catalog, index: str, changes: dict[str, Put | Delete]) -> None:
    """`changes` has the one change that counts for each id."""
    number, stored, gone = catalog.number_of(index), catalog.entries(index, changes), set[str]()
    for segment, own in _by_segment(catalog, index, stored):
        # What a damaged segment had is lost, so the first writer of it is the next.
        if names := [name for name in own if segment.damage or getattr(changes[name], "replace", True)]:
            gone.update(names)
            segment.dead.update(stored[name] for name in names)
            sweep(catalog, segment)
    catalog.executemany("DELETE FROM entries WHERE index_number = ? AND id = ?", [(number, n) for n in gone])
    puts = [each for n, each in changes.items() if isinstance(each, Put) and (n in gone or n not in stored)]
    # In order, they leave fuller pages.
    rows = sorted((number, name, entry) for name, entry in _append(catalog, index, puts)) if puts else []
    catalog.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)


def _by_segment(catalog: Catalog, index: str, entries: dict[str, int]) -> list[tuple[Segment, list[str]]]:
    found: list[tuple[Segment, list[str]]] = []
    newest_first = sorted(entries, key=entries.__getitem__, reverse=True)
    for block, names in groupby(newest_first, lambda name: entries[name] >> LINE_BITS):
        if not found or block < found[-1][0].number:
            if (segment := catalog.last(index, block << LINE_BITS)) is None:
                break
            found.append((segment, []))
        found[-1][1].extend(names)
    return found


def holding(catalog: Catalog, index: str, entries: dict[str, int]) -> list[Segment]:
    """The segments that have these entries, by their numbers."""
    return [segment for segment, _ in reversed(_by_segment(catalog, index, entries))]


def sweep(catalog: Catalog, segment: Segment, *, thoroughly: bool = False) -> None:
    """Saves it. A block's dead lines are blanked, by default only once most are dead, which bounds the cost."""
    if segment.alive <= 0:
        catalog.remove(segment)
        return
    body, is_due = b"", thoroughly or segment.alive < len(segment.dead)
    if is_due and not (segment.file or segment.damage) and (found := _lines(catalog, segment)):
        ids, lines = found
        first = segment.number << LINE_BITS
        for at in segment.dead.intersection(range(first, first + len(lines))):
            ids[at - first], lines[at - first] = "", b""
        segment.documents, segment.dead, body = sum(map(bool, lines)), set(), pack(ids, lines, segment.index)
    catalog.save(segment, body)


def _append(catalog: Catalog, index: str, puts: Sequence[Put]) -> Iterator[tuple[str, int]]:
    """Gives each one's entry. The last block is written when they have all been taken."""
    block = catalog.last(index)
    if block is None or not (found := is_open(block) and _lines(catalog, block)):
        block, found = catalog.new_block(index), ([], [])
    (ids, lines), known = found, dict[int, Ad]()
    for put in puts:
        if block.size >= BLOCK_BYTES or len(lines) == MAX_LINES:
            catalog.save(block, pack(ids, lines, index, known))
            block, ids, lines, known = catalog.new_block(index), [], [], {}
        yield put.id, block.number << LINE_BITS | len(lines)
        known[len(lines)] = put.document
        ids.append(put.id)
        lines.append(as_line(put.document))
        block.size += len(lines[-1])
        block.count(put.document)
    catalog.save(block, pack(ids, lines, index, known))


def _lines(catalog: Catalog, block: Segment) -> tuple[list[str], list[Line]] | None:
    """None if it is damaged. It is then set aside, and the writing goes on."""
    try:
        return unpack(catalog.with_body(block).body)
    except UnreadableError as error:
        block.damage = str(error)
        catalog.save(block)
        return None
