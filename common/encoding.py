"""Text from bytes, however it was saved."""

import codecs

LENIENT = "condorbus-cp1252"
"""An error handler for UTF-8 that reads stray bytes as Windows-1252, the likeliest source of them."""

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(LENIENT, _as_cp1252)


def encoding_of(start: bytes) -> str:
    """The encoding of a file that begins with these bytes."""
    for mark, name in _MARKS:
        if start.startswith(mark):
            return name
    if len(start) >= 4 and start[1:4:2] == b"\0\0" and 0 not in start[0:4:2]:
        return "utf-16-le"
    if len(start) >= 4 and start[0:4:2] == b"\0\0" and 0 not in start[1:4:2]:
        return "utf-16-be"
    return "utf-8-sig"


def decode_text(data: bytes) -> str:
    return data.decode(encoding_of(data[:4]), LENIENT)
