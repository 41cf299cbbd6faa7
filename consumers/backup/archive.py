"""A backup's file: JSON lines, in zstd frames that each have a checksum.

The first line is a header, and the last one counts the entries between them. Nothing of a frame is used before
its checksum has been checked, since a damaged record that was stored would keep the true one out for good.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from condorbus.common.errors import CondorbusError
from condorbus.common.system.compression import zstd
from condorbus.common.units import MIB
from condorbus.consumers.health.transfers import Source

from .stream import Entry, Stream

FORMAT = 1
FRAME_BYTES = 4 * MIB
MAX_FRAME_BYTES = 256 * MIB
"""A frame ends after the line that fills it, and no document is nearly this large."""
_MAGIC = b"\x28\xb5\x2f\xfd"
_CHECKED = {zstd.CompressionParameter.checksum_flag.value: 1}


class _Version(msgspec.Struct):
    condorbus_backup: int


class _Header(_Version):
    source: Source
    total: int


class _End(msgspec.Struct):
    entries: int


_LINES = msgspec.json.Decoder(Entry | _End)


def write_archive(file: BinaryIO, stream: Stream) -> None:
    lines, count = bytearray(), 0

    def add(line: object, limit: int = 0) -> None:
        lines.extend(msgspec.json.encode(line) + b"\n")
        if len(lines) > limit:
            file.write(zstd.compress(lines, options=_CHECKED))
            lines.clear()

    add(_Header(FORMAT, stream.source, stream.total))
    for entry in stream.entries:
        add(entry, FRAME_BYTES)
        count += 1
    add(_End(count))
    file.flush()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file for the owner alone, which takes the place of `path` once all of it is on the disk."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise CondorbusError(f"{path} is not a file; give - to write to standard output")
    try:
        with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as folder:
            (draft := Path(folder, target.name)).touch(0o600)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        os.fsync(descriptor := os.open(target.parent, os.O_RDONLY))
        os.close(descriptor)
    except OSError as error:
        raise CondorbusError(f"cannot write {path}: {error.strerror}") from error


def read_archive(file: BinaryIO, name: str) -> Stream:
    """Raises CondorbusError, and so do its entries once they come to a cut or to damage."""
    if (start := file.read(len(_MAGIC))) != _MAGIC:
        raise CondorbusError(f"{name} is {'not a backup of condorbus' if start else 'empty'}")
    frames = _frames(file, name, start)
    try:
        if (version := msgspec.json.decode(first := next(frames), type=_Version).condorbus_backup) > FORMAT:
            raise CondorbusError(
                f"{name} has format {version}, from a newer condorbus; this release reads format {FORMAT}"
            )
        header = msgspec.json.decode(first, type=_Header)
    except msgspec.DecodeError as error:
        raise CondorbusError(f"{name} is not a backup of condorbus") from error
    return Stream(header.source, header.total, _entries(frames, name))


def _entries(frames: Iterator[bytes], name: str) -> Iterator[Entry]:
    count, expected = 0, None
    try:
        for line in (line for frame in frames for line in frame.splitlines()):
            if isinstance(found := _LINES.decode(line), _End):
                expected = found.entries
            else:
                count += 1
                yield found
    except msgspec.DecodeError as error:
        raise CondorbusError(f"{name} is damaged after {count:,} documents: {error}") from error
    if expected is None:
        raise CondorbusError(f"{name} is cut short: it ends after {count:,} documents")
    if expected != count:
        raise CondorbusError(f"{name} is damaged: it has {count:,} of its {expected:,} documents")


def _frames(file: BinaryIO, name: str, data: bytes) -> Iterator[bytes]:
    frame, text, start, position = zstd.ZstdDecompressor(), b"", 0, 0
    while data := data or file.read(MIB):
        try:
            text += frame.decompress(data, MAX_FRAME_BYTES - len(text))
        except zstd.ZstdError as error:
            raise CondorbusError(f"{name} is damaged after byte {start:,}: {error}") from error
        if len(text) == MAX_FRAME_BYTES:
            raise CondorbusError(f"{name} is damaged after byte {start:,}: a frame is too large")
        position, data = position + len(data) - len(frame.unused_data), frame.unused_data
        if frame.eof:
            yield text
            frame, text, start = zstd.ZstdDecompressor(), b"", position
    if position > start:
        raise CondorbusError(f"{name} is cut short: it ends within a frame, at byte {position:,}")
