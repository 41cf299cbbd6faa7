"""A file's text in chunks, with plain line ends, whatever its compression and encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from condorbus.common.encoding import LENIENT, encoding_of
from condorbus.common.units import MIB

CHUNK_BYTES = 256 * 1024
HEAD_CHARACTERS = CHUNK_BYTES
"""The first ad must begin within this much text."""
MAX_AD_CHARACTERS = 64 * MIB
MAX_RATIO = 1000
"""How many times its size a compressed file may unpack to, beyond room for one ad."""
_COMPRESSIONS: dict[bytes, Callable[[io.BufferedReader], io.BufferedIOBase]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ": lzma.LZMAFile,
}


class UnreadableError(Exception):
    """The rest of the file cannot be read."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"{reason}; the rest of the file was not read")
        self.line = line


def too_large(line: int, limit: str = f"{MAX_AD_CHARACTERS // MIB} MiB") -> UnreadableError:
    return UnreadableError(line, f"an ad is larger than the limit of {limit}")


class _Counted(io.RawIOBase):
    """Counts what is read, which a pipe cannot tell."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.count = 0
        self._file = file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto1(buffer)
        self.count += size
        return size


def chunks_of(file: io.BufferedReader) -> Iterator[str]:
    line, held, unpacked = 1, "", 0
    packed = _Counted(file)
    try:
        magic = file.peek(8)
        unpack = next((each for mark, each in _COMPRESSIONS.items() if magic.startswith(mark)), None)
        stream = unpack(io.BufferedReader(packed)) if unpack else file
        data = stream.read(4)
        decoder = codecs.getincrementaldecoder(encoding_of(data))(LENIENT)
        while True:
            text = held + decoder.decode(data, final=not data)
            # A line end may straddle two chunks.
            keep = min(2, len(text) - len(text.rstrip("\r"))) if data else 0
            text, held = text[: len(text) - keep], text[len(text) - keep :]
            if "\r" in text:
                text = re.sub(r"\r\r?\n|\r", "\n", text)
            # Joining files leaves their byte-order marks in the middle, and DOS ends one with Ctrl-Z.
            yield text.replace("\ufeff", "").rstrip("\x1a")
            if not data:
                return
            line += text.count("\n")
            data = stream.read1(CHUNK_BYTES)
            unpacked += len(data)
            if unpack and unpacked > MAX_AD_CHARACTERS + MAX_RATIO * packed.count:
                raise UnreadableError(
                    line, f"it unpacks to more than {MAX_RATIO:,} times its size, so unpack it first"
                )
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise UnreadableError(line, f"the compressed data is damaged or cut off ({error})") from error
    except OSError as error:
        raise UnreadableError(line, str(error.strerror or error)) from error
