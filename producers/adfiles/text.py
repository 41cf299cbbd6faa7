"""A file's text in chunks, with plain line ends, whatever its compression and encoding."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from typing import Any

from xopen import xopen

from condorbus.common.classad.raw import LENIENT
from condorbus.common.units import MIB

CHUNK_BYTES = 256 * 1024
_UNPACKED_CHUNK_BYTES = 2048
"""Small, since the gzip reader gives nothing of the chunk in which a file is cut off."""
HEAD_CHARACTERS = CHUNK_BYTES
"""The first ad must begin within this much text."""
MAX_AD_CHARACTERS = 64 * MIB
MAX_RATIO = 1000
"""How many times its size a compressed file may unpack to, beyond room for one ad."""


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
    """Raises UnreadableError where the file is damaged, after the text before that."""
    line, held, unpacked = 1, "", 0
    packed = _Counted(file)
    try:
        # Without `threads=0`, xopen would start programs such as pbzip2.
        stream: Any = xopen(source := io.BufferedReader(packed), "rb", threads=0)
        size = CHUNK_BYTES if stream is source else _UNPACKED_CHUNK_BYTES
        data = stream.read1(4)
        # A file that was emptied while it was being written begins with zeros.
        decoder = codecs.getincrementaldecoder(json.detect_encoding(data) if any(data) else "utf-8")(LENIENT)
        while unpacked <= MAX_AD_CHARACTERS + MAX_RATIO * packed.count:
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
            data = stream.read1(size)
            unpacked += len(data)
    # Each of the decompressors that xopen may choose has its own exceptions.
    except Exception as error:
        reason = getattr(error, "strerror", None) or f"the compressed data is damaged or cut off ({error})"
        raise UnreadableError(line, reason) from error
    raise UnreadableError(line, f"it unpacks to more than {MAX_RATIO:,} times its size, so unpack it first")
