"""The checksums of a Parquet file, in which DuckDB keeps none.

The file is cut into pieces: one for each column of each row group, and the footer. So a question checks only what it
reads.
"""

import struct
import zlib
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

from . import duck
from .columns import path_literal

_PIECE = struct.Struct("<QI")
"""Where it begins, and its CRC-32."""


def pieces_of(path: Path) -> bytes:
    ends = f"""SELECT least(nullif(dictionary_page_offset, 0), data_page_offset) + total_compressed_size
        FROM parquet_metadata({path_literal(str(path))}) ORDER BY row_group_id, column_id"""
    content = memoryview(path.read_bytes())
    bounds = [0, *(end for (end,) in duck.rows(ends)), len(content)]
    return b"".join(_PIECE.pack(start, zlib.crc32(content[start:end])) for start, end in pairwise(bounds))


def is_sound(path: Path, pieces: bytes, places: Collection[int], width: int) -> bool:
    """Whether its footer and the columns in these places, of `width` in all, are as they were written."""
    footer = len(pieces) // _PIECE.size - 1
    with path.open("rb") as file:
        for at in [*(group + place for group in range(0, footer, width) for place in places), footer]:
            start, checksum = _PIECE.unpack_from(pieces, at * _PIECE.size)
            size = _PIECE.unpack_from(pieces, (at + 1) * _PIECE.size)[0] - start if at < footer else -1
            file.seek(start)
            if zlib.crc32(file.read(size)) != checksum:
                return False
    return True
