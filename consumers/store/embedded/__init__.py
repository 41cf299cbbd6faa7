"""The embedded store: what changes is in `store.sqlite`, and records are soon sealed into Parquet files beside it."""

import gc
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from condorbus.common.ads.catalogue import FieldType
from condorbus.common.ads.values import Ad
from condorbus.common.errors import UnavailableError
from condorbus.common.system.database import DamagedError, Database
from condorbus.common.system.machine import machine_name
from condorbus.consumers.store.aggregates import Figure, Key, Order, keys_of
from condorbus.consumers.store.base import Delete, Put
from condorbus.consumers.store.conditions import AllOf, Predicate, fields_in, in_python
from condorbus.consumers.store.local import grouping
from condorbus.consumers.store.local.frame import Frame
from condorbus.consumers.store.local.predicates import passes
from condorbus.consumers.store.local.segment import LINE_BITS, Segment
from condorbus.consumers.store.local.segments import Segments, pruner

from . import damage, sealing
from .catalog import FORMAT, OF_INDEX, SCHEMA, Catalog
from .files import FOLDER, Lease
from .migration import migrate
from .rebuilding import mend_schema, rebuild
from .upkeep import Upkeep
from .writing import holding, sweep, write

SCAN_BATCH = 4096
FEW, FIRST_SEGMENTS = 256, 16
"""A search for so few documents, in any order, tries the first segments before all the blocks are copied."""
READER_SECONDS = 10
"""How long erasing waits for other processes to finish reading."""


class EmbeddedStore:
    """A read holds a transaction only while it lists the segments and copies the blocks."""

    is_embedded = True

    def __init__(self, directory: Path) -> None:
        opened = partial(Database, path := directory / "store.sqlite", FORMAT, SCHEMA, lazy=True)
        try:
            self._database = opened()
        except DamagedError as error:
            if not mend_schema(path):
                raise DamagedError(f"{error}; move it and `{FOLDER}` away, and restore a backup") from None
            self._database = opened()
        self._folder = directory.absolute() / FOLDER
        self._upkeep = Upkeep(self._database, self._folder)
        self._moment = threading.local()
        try:
            migrate(self._database, self._upkeep.after_writing, self.seal)
        except BaseException:
            self.close()
            raise

    def check(self) -> str:
        return str(self._database.path)

    def names(self, token: str) -> set[str]:
        self._database.create()
        # A copy of the file has the token too, and is another store.
        path = self._database.path.resolve()
        return {f"file:{machine_name()}:{path}", f"token:{token}:{path.stat().st_ino}"}

    def prepare(self) -> bool:
        self._database.create()
        return True

    def map_fields(self, index: str, fields: Mapping[str, FieldType]) -> None:
        pass

    def write(self, changes: Iterable[Put | Delete], *, in_order: bool = True) -> None:
        if changes := list(changes):
            with self._writing() as catalog:
                write(catalog, changes)
            self._upkeep.after_writing(sum(not each.into.startswith("current-") for each in changes))

    def get(self, index: str, ids: Sequence[str]) -> dict[str, Ad]:
        with self._reading() as (catalog, lease):
            entries = catalog.entries(index, ids)
            held = holding(catalog, index, entries)
            found = self._segments(catalog, [each for each in held if not each.damage], lease)
        wanted = [entry for entry in entries.values() if _is_readable(held, entry)]
        documents = {name: document for _, name, document in found.find(wanted)}
        return {name: documents[name] for name in entries if name in documents}

    @contextmanager
    def at_one_moment(self) -> Iterator[None]:
        if getattr(self._moment, "held", None):
            yield
            return
        lease = self._lease()
        with self._upkeep.mending(), self._database.reader() as connection:
            self._moment.held = Catalog(connection), lease
            try:
                yield
            finally:
                self._moment.held = None

    def segments(self, pattern: str, where: Sequence[Predicate] = (), most: int | None = None) -> Segments:
        may_pass = pruner(AllOf(tuple(where)))
        with self._reading() as (catalog, lease):
            chosen = [each for each in catalog.segments(pattern) if not each.damage and may_pass(each)]
            return self._segments(catalog, chosen[:most], lease)

    def search(
        self,
        pattern: str,
        where: Sequence[Predicate] = (),
        *,
        fields: Sequence[str] | None = None,
        order: Order = "any",
        limit: int | None = None,
    ) -> Iterator[Ad]:
        keys = keys_of(order)
        if limit and limit <= FEW and not keys:
            first = self.segments(pattern, where, FIRST_SEGMENTS)
            found = list(_documents(first, where, fields, keys, limit))
            if len(found) == limit or len(first.segments) < FIRST_SEGMENTS:
                yield from found
                return
        yield from _documents(self.segments(pattern, where), where, fields, keys, limit)

    def group(
        self,
        pattern: str,
        where: Sequence[Predicate],
        keys: Sequence[Key],
        figures: Sequence[Figure],
        on_estimate: Callable[[Figure], object] = id,
    ) -> Iterator[tuple[Any, ...]]:
        if not (segments := self.segments(pattern, where)).segments and keys:
            return iter(())
        used = [*keys, *(each.of for each in figures if each.of)]
        tested = fields_in(each.only for each in figures if each.only)
        frame = _frame(segments, where, [*tested, *(key.field for key in used)])
        return grouping.groups(frame, grouping.stored_cells(frame, used), keys, figures)

    def scan(self, index: str) -> Iterator[tuple[str, Ad]]:
        """Those that were there at the start, each as it is when its turn comes."""
        segments = self.segments(index)
        for segment in segments.segments:
            stored = replace(segments, segments=[segment]).read(None)
            while batch := {name: each for _, name, each in islice(stored, SCAN_BATCH)}:
                with self._reading() as (catalog, _):
                    now = catalog.last(index, segment.number << LINE_BITS)
                    is_unchanged = now and catalog.with_body(now) == segment
                yield from (batch if is_unchanged else self.get(index, list(batch))).items()

    def count(self, pattern: str, where: Sequence[Predicate] = ()) -> int:
        if not where:
            with self._reading() as (catalog, _):
                return sum(each.alive for each in catalog.segments(pattern) if not each.damage)
        if (segments := self.segments(pattern, where)).has_files:
            return int(next(grouping.groups(_frame(segments, where, ()), {}, (), [Figure("count")]))[0])
        test = in_python(AllOf(tuple(where)))
        return sum(test.by_whole(part) for _, part in segments.parts(test.fields))

    def refresh(self, pattern: str = "*") -> None:
        pass

    def indices(self, pattern: str) -> list[str]:
        statement = """SELECT name FROM indices WHERE name GLOB ?
            AND EXISTS (SELECT 1 FROM segments WHERE index_number = indices.number) ORDER BY name"""
        with self._reading() as (catalog, _):
            return [name for (name,) in catalog.execute(statement, [pattern])]

    def drop(self, index: str) -> None:
        with self._writing() as catalog:
            for segment in catalog.segments(index):
                catalog.remove(segment)
            catalog.execute(f"DELETE FROM entries WHERE {OF_INDEX}", [index])
            catalog.execute("DELETE FROM indices WHERE name = ?", [index])

    def seal(self, *, everything: bool = True) -> None:
        self._upkeep.catch_up(everything=everything)

    def erase_deleted(self) -> None:
        self._upkeep.finish(wait=True)
        with self._writing() as catalog:
            for segment in catalog.segments("*"):
                if segment.dead:
                    sweep(catalog, segment, thoroughly=True)
            # Nobody can tell what these hold. Their documents stay lost either way.
            for segment in catalog.damaged():
                catalog.remove(segment)
                segment.file = ""
                catalog.save(segment)
        gc.collect()
        if not sealing.seal(self._database, self._folder, 0, patience=READER_SECONDS):
            raise UnavailableError(
                f"another process, such as a query in a pager, is reading {self._folder}; end it"
            )
        self._database.compact()

    def damage(self) -> list[Segment]:
        with self._reading() as (catalog, _):
            return catalog.damaged()

    def verify(self, on_progress: Callable[[int], object]) -> list[str]:
        if not self._database.exists():
            return []
        if mend_schema(self._database.path):
            return [f"{self._database.path} was damaged, and is mended; run this again"]
        try:
            damage.check_pages(self._database)
            for segment, _ in damage.check(self._database, self._folder):
                on_progress(segment.alive)
            damage.check_keys(self._database, self._folder)
        except DamagedError as error:
            try:
                rebuild(self._database, self._folder)
            except UnavailableError as failure:
                raise DamagedError(f"{error}. Its tables could not be rebuilt: {failure}") from None
            return [f"{error}. Its tables have been rebuilt"]
        except OSError as error:
            raise UnavailableError(f"cannot use {self._folder}: {error}") from error
        return []

    def accept_damage(self, lost: Collection[Segment]) -> None:
        with self._writing() as catalog:
            for segment in catalog.damaged():
                if segment.number in {each.number for each in lost}:
                    test, parameters = catalog.range_of(segment)
                    catalog.execute(f"DELETE FROM entries WHERE {test}", parameters)
                    catalog.remove(segment)

    def close(self) -> None:
        self._upkeep.finish(wait=False)
        self._database.close()

    @contextmanager
    def _reading(self) -> Iterator[tuple[Catalog, Lease]]:
        if held := getattr(self._moment, "held", None):
            yield held
            return
        lease = self._lease()
        with self._upkeep.mending(), self._database.transaction(writes=False) as connection:
            yield Catalog(connection), lease

    @contextmanager
    def _writing(self) -> Iterator[Catalog]:
        with self._upkeep.mending(), self._database.transaction() as connection:
            yield Catalog(connection)

    def _lease(self) -> Lease:
        try:
            return Lease(self._folder)
        except OSError as error:
            raise UnavailableError(f"cannot use {self._folder}: {error}") from error

    def _segments(self, catalog: Catalog, chosen: list[Segment], lease: Lease) -> Segments:
        kept = lease if any(each.file for each in chosen) else None
        on_damage = partial(damage.set_aside, self._database)
        return Segments(list(map(catalog.with_body, chosen)), self._folder, on_damage, kept)


def _is_readable(segments: list[Segment], entry: int) -> bool:
    own = [each for each in segments if each.number <= entry >> LINE_BITS]
    return bool(own) and not own[-1].damage


def _documents(
    segments: Segments,
    where: Sequence[Predicate],
    fields: Sequence[str] | None,
    keys: Sequence[Key],
    limit: int | None,
) -> Iterator[Ad]:
    if segments.has_files:
        frame = _frame(segments, where, [*(fields or ()), *(key.field for key in keys)])
        return grouping.documents(frame, grouping.stored_cells(frame, keys), keys, fields, limit)
    # The consumers' own state is read without the memory that DuckDB takes.
    test, sorted_by = in_python(AllOf(tuple(where))), [key.field for key in keys]
    found = (
        (entry, [part.get(name) for name in sorted_by])
        for entry, part in segments.parts([*test.fields, *sorted_by])
        if test.by_whole(part)
    )
    entries = grouping.sorted_here(found, keys) if keys else (entry for entry, _ in found)
    return segments.fetch(islice(entries, limit), fields)


def _frame(segments: Segments, where: Sequence[Predicate], fields: Iterable[str]) -> Frame:
    frame = Frame(segments, [*fields_in(where), *fields])
    for test in where:
        frame.keep(passes(frame, test))
    return frame
