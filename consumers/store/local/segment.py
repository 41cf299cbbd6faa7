"""A segment is some documents of one index: a compressed block, or a Parquet file that many blocks were sealed into.

Each document has an entry, which is made of its block's number and its line there. It keeps that when it is sealed.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.system.compression import zstd
from condorbus.common.units import MIB

from . import briefs, checksums, duck
from .columns import OWN, Chunk, Stored, maker, path_literal, time_of

LINE_BITS = 12
MAX_LINES = 1 << LINE_BITS
BLOCK_BYTES = MIB // 2
"""Before compression. Larger blocks pack better, but to read one document its whole block is unpacked."""
Line = bytes | memoryview
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 3,
    zstd.CompressionParameter.checksum_flag: 1,
}
_JSON = ord("{")
_BLOCK = msgspec.msgpack.Decoder(tuple[list[str], list[memoryview]])


class UnreadableError(Exception):
    """A segment is not as it was written. The message says how."""


class Segment(msgspec.Struct, array_like=True):
    """Stored in this order. All but `dead` may still count documents that have been deleted since."""

    index: str
    number: int
    """That of its first block."""
    documents: int = 0
    size: int = 0
    """Of its documents before compression."""
    since: float = math.inf
    until: float = -math.inf
    clusters: set[int] | None = msgspec.field(default_factory=set)
    """None if some `ClusterId` is no integer."""
    schedds: set[tuple[str, str]] = msgspec.field(default_factory=set)
    """Each with its pool."""
    dead: set[int] = msgspec.field(default_factory=set)
    """The entries of documents that were deleted or replaced, and are still in it."""
    damage: str = ""
    """Why it was set aside. Its documents count as lost until they are written again."""
    file: str = ""
    last_block: int = 0
    pieces: bytes = b""
    """The checksums of its file."""
    columns: list[str] = []
    rare: list[str] = []
    body: bytes = b""
    """Of a block, once it is read."""

    @property
    def alive(self) -> int:
        return self.documents - len(self.dead)

    @property
    def last_entry(self) -> int:
        """The last that it could have."""
        return (max(self.number, self.last_block) + 1 << LINE_BITS) - 1

    def count(self, document: Ad) -> None:
        self.documents += 1
        if (when := time_of(document)) is not None:
            self.since, self.until = min(self.since, when), max(self.until, when)
        if self.clusters is not None and (cluster := document.get("ClusterId")) is not None:
            if type(cluster) is int and abs(cluster) < 2**63:
                self.clusters.add(cluster)
            else:
                self.clusters = None
        schedd = document.get("ScheddName")
        self.schedds.add((str(document.get("pool", "")), schedd if type(schedd) is str else ""))

    def read(
        self, folder: Path, fields: Sequence[str] | None = None, entries: Sequence[int] | None = None
    ) -> Iterator[Stored]:
        """Its living documents, or those of `entries`, with at least `fields`. Raises UnreadableError."""
        if self.file:
            found = self._of_file(folder, fields, entries)
        else:
            (ids, lines), first = unpack(self.body), self.number << LINE_BITS
            decode = decoder(None if fields is None else tuple(fields))
            places = range(len(lines)) if entries is None else [each - first for each in entries]
            found = (
                (first + at, ids[at], decode(lines[at])) for at in places if at < len(lines) and lines[at]
            )
        return (each for each in found if each[0] not in self.dead) if self.dead else found

    def brief(self, fields: frozenset[str]) -> Chunk | None:
        """These fields of a block's living documents, if its brief has them."""
        if (
            self.index not in briefs.INDICES
            or not fields <= briefs.FIELDS
            or not (brief := _frames(self.body)[0])
        ):
            return None
        try:
            lines, columns = briefs.reader(fields)(zstd.decompress(brief))
        except (zstd.ZstdError, ValueError) as error:
            raise UnreadableError(f"a block cannot be unpacked ({error})") from error
        entries = [self.number << LINE_BITS | at for at in lines]
        if not self.dead:
            return Chunk(entries, (), columns)
        alive = [each not in self.dead for each in entries]
        return Chunk(
            list(compress(entries, alive)),
            (),
            {n: list(compress(each, alive)) for n, each in columns.items()},
        )

    def _of_file(
        self, folder: Path, fields: Sequence[str] | None, entries: Sequence[int] | None
    ) -> Iterator[Stored]:
        columns = [each for each in self.columns if fields is None or each.split(" ", 2)[2] in fields]
        make, shown = maker([*OWN, *columns]), ", ".join(map(duck.name, [*OWN, *columns]))
        source = f"read_parquet({path_literal(str(folder / self.file))}, hive_partitioning = FALSE)"
        if entries is not None:
            source += f" WHERE entry BETWEEN {min(entries)} AND {max(entries)}"
            source += f" AND {duck.among('entry', entries, 'BIGINT')}"
        self.check(folder, {*OWN, *columns})
        yield from ((row[0], row[1], make(row)) for row in duck.rows(f"SELECT {shown} FROM {source}"))

    def check(self, folder: Path, columns: Collection[str] | None = None) -> None:
        """All, or these columns. Raises UnreadableError, and OSError where a file may be sound but cannot be read."""
        if not self.file:
            unpack(self.body)
            self.brief(frozenset())
            return
        path, own = folder / self.file, [*OWN, *self.columns]
        if not path.exists():
            raise UnreadableError(f"the file {path} is gone")
        places = [at for at, each in enumerate(own) if columns is None or each in columns]
        if not checksums.is_sound(path, self.pieces, places, len(own)):
            raise UnreadableError(f"the file {path} does not have its checksum")


def as_line(document: Ad) -> bytes:
    """MessagePack, in which fields are passed over four times as fast as in JSON. It has only 64-bit integers."""
    try:
        return msgspec.msgpack.encode(document)
    except OverflowError:
        return msgspec.json.encode(document)


@lru_cache(maxsize=64)
def decoder(fields: tuple[str, ...] | None = None) -> Callable[[Line], Ad]:
    """For a whole document, or for these fields of it."""
    make: Any = TypedDict
    part = Ad if fields is None else make("Part", dict.fromkeys(fields, Any), total=False)
    of_json, of_msgpack = msgspec.json.Decoder(part).decode, msgspec.msgpack.Decoder(part).decode
    return lambda line: of_json(line) if line[0] == _JSON else of_msgpack(line)


def pack(
    ids: Sequence[str], lines: Sequence[Line], index: str = "", known: Mapping[int, Ad] | None = None
) -> bytes:
    """Ads of one kind are much alike, so together they take a tenth of the room. A deleted one's line is empty.

    `known` has the documents of some of the lines.
    """
    brief = b""
    if index in briefs.INDICES:
        brief = briefs.brief_of(
            {at: (known or {}).get(at) or decoder()(line) for at, line in enumerate(lines) if line}
        )
    return b"".join(
        zstd.compress(each, options=_OPTIONS)
        for each in (brief, msgspec.msgpack.encode([ids, lines]))
        if each
    )


def unpack(body: bytes) -> tuple[list[str], list[Line]]:
    try:
        ids, lines = _BLOCK.decode(zstd.decompress(_frames(body)[1]))
    except (zstd.ZstdError, ValueError, TypeError, MemoryError) as error:
        raise UnreadableError(f"a block cannot be unpacked ({error})") from error
    return ids, [*lines]


def _frames(body: bytes) -> tuple[Line, Line]:
    """Its brief, which may be empty, and the rest."""
    try:
        size = zstd.get_frame_size(body) % len(body)
    except zstd.ZstdError as error:
        raise UnreadableError(f"a block cannot be unpacked ({error})") from error
    return memoryview(body)[:size], memoryview(body)[size:]


def blocks_of(documents: Iterable[Ad], number: int) -> Iterator[Segment]:
    """For documents that are at hand. The blocks are numbered from `number` on."""
    block, lines = Segment("", number), list[Line]()
    for document in documents:
        if block.size >= BLOCK_BYTES or len(lines) == MAX_LINES:
            yield msgspec.structs.replace(block, body=pack([""] * len(lines), lines))
            block, lines = Segment("", block.number + 1), []
        lines.append(as_line(document))
        block.size += len(lines[-1])
        block.count(document)
    if lines:
        yield msgspec.structs.replace(block, body=pack([""] * len(lines), lines))
