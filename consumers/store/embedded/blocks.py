"""Documents in compressed blocks. Ads of one kind are much alike, so together they take a tenth of the room."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, TypedDict

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.common.system.compression import zstd

from .schema import Table

LINE_BITS = 12
MAX_LINES = 1 << LINE_BITS
CACHED_BLOCKS = 16
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 3,
    zstd.CompressionParameter.checksum_flag: 1,
}
Line = bytes | memoryview
_LINES = msgspec.msgpack.Decoder(list[memoryview])


def as_line(document: Ad) -> bytes:
    """MessagePack, in which fields are passed over four times as fast as in JSON. It has only 64-bit integers."""
    try:
        return msgspec.msgpack.encode(document)
    except OverflowError:
        return msgspec.json.encode(document)


def decoder(fields: Sequence[str] | None = None) -> Callable[[Line], Ad]:
    """For a whole document, or for these fields of it."""
    make: Any = TypedDict
    part = Ad if fields is None else make("Part", dict.fromkeys(fields, Any), total=False)
    of_json, of_msgpack = msgspec.json.Decoder(part).decode, msgspec.msgpack.Decoder(part).decode
    return lambda line: of_json(line) if line[0] == ord("{") else of_msgpack(line)


class Blocks:
    """For one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._cached = lru_cache(CACHED_BLOCKS)(partial(_lines, connection))

    def read(self, entry: int) -> Line:
        """Not for a transaction that writes blocks, since they are cached."""
        return self._cached(entry >> LINE_BITS)[entry % MAX_LINES]

    def append(self, table: Table, index: int, documents: Iterable[bytes]) -> Iterator[int]:
        """Gives each one's entry. The last block is written when they have all been taken."""
        last = "SELECT block, documents, size FROM blocks WHERE index_number = ? ORDER BY block DESC LIMIT 1"
        block, _, size = self._connection.execute(last, [index]).fetchone() or (0, 0, table.open_bytes)
        lines = _lines(self._connection, block) if size < table.open_bytes else []
        for document in documents:
            if size >= table.block_bytes or len(lines) in (0, MAX_LINES):
                self._write(index, block, lines)
                [(block,)] = self._connection.execute("SELECT coalesce(max(block), 0) + 1 FROM blocks")
                lines, size = [], 0
            yield block << LINE_BITS | len(lines)
            lines.append(document)
            size += len(document) + 1
        self._write(index, block, lines)

    def sweep(self, table: Table, block: int, *, thoroughly: bool = False) -> None:
        """Blanks the lines that have lost their entry: by default only once most have, which bounds the cost."""
        entries = f"SELECT entry % {MAX_LINES} FROM {table.name} WHERE entry BETWEEN ? AND ?"
        first = block << LINE_BITS
        alive = {line for (line,) in self._connection.execute(entries, [first, first + MAX_LINES - 1])}
        [(index, held)] = self._connection.execute(
            "SELECT index_number, documents FROM blocks WHERE block = ?", [block]
        )
        if not alive:
            self._connection.execute("DELETE FROM blocks WHERE block = ?", [block])
        elif len(alive) < (held if thoroughly else held / 2):
            self._write(
                index,
                block,
                [line if at in alive else b"" for at, line in enumerate(_lines(self._connection, block))],
            )

    def _write(self, index: int, block: int, lines: list[Line]) -> None:
        if lines:
            text = msgspec.msgpack.encode(lines)
            row = [block, index, sum(map(bool, lines)), len(text), zstd.compress(text, options=_OPTIONS)]
            self._connection.execute("INSERT OR REPLACE INTO blocks VALUES (?, ?, ?, ?, ?)", row)


def _lines(connection: sqlite3.Connection, block: int) -> list[Line]:
    [(body,)] = connection.execute("SELECT body FROM blocks WHERE block = ?", [block])
    try:
        return [*_LINES.decode(zstd.decompress(body))]
    except zstd.ZstdError as error:
        raise sqlite3.DatabaseError(f"block {block} cannot be unpacked ({error})") from error
