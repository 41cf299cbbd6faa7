"""An ad as it was written, before conversion. Every reader yields this one form.

It is JSON's data model, with None for undefined and with expressions as marked strings. The mark begins
with NUL, which no ClassAd string can hold.
"""

import codecs
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeGuard

import msgspec

from condorbus.common.errors import RejectedError
from condorbus.common.system.jsonsize import MAX_VALUES, count_values

RawAd = dict[str, Any]
MARK = "\0Expr("
MAX_DEPTH = 32
UNREAD = f"{MARK}error /* too large to read */)/"
"""Stands for a value of a daemon's ad that was past the limits of `from_json`."""
TOO_MANY_VALUES = f"it has more than {MAX_VALUES:,} values"
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_NO_NAMES = ("true", "false", "undefined", "is", "isnt", "my", "target")
LENIENT = "condorbus-cp1252"
"""The name of an error handler that reads stray bytes as Windows-1252. HTCondor passes any bytes along."""


def _as_cp1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(LENIENT, _as_cp1252)


def expression(text: str) -> str:
    return f"{MARK}{text})/"


def is_expression(value: object) -> TypeGuard[str]:
    return type(value) is str and value.startswith(MARK)


def expression_text(value: str) -> str:
    return value[len(MARK) : -2]


@lru_cache(maxsize=1024)
def names_in(text: str) -> frozenset[str]:
    """Every word that could name an attribute."""
    bare = re.sub(r'"(?:[^"\\]|\\.)*+"', "", text)
    words = re.findall(r"\b[A-Za-z_]\w*+(?!\s*\()", bare)
    return frozenset(word for word in words if word.lower() not in _NO_NAMES)


def reachable(names: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """These names, their neighbours, the neighbours of those, and so on."""
    found: set[str] = set()
    waiting = list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += neighbours(name)
    return found


def from_json(text: str) -> Any:
    """HTCondor's JSON. It escapes the slash of a real expression, and not that of a look-alike string."""
    if len(text) > 2 * MAX_VALUES and count_values(text.encode()) > MAX_VALUES:
        raise RejectedError(TOO_MANY_VALUES)
    try:
        return msgspec.json.decode(text.replace('"\\/Expr(', '"\\u0000Expr('))
    except RecursionError as error:
        raise RejectedError("it is nested too deeply") from error
    except msgspec.DecodeError as error:
        raise RejectedError(f"it is not valid JSON ({error})") from error


def unescape(text: str) -> str:
    """The value of a string in new ClassAd syntax, where other alphabets come as octal bytes."""

    def replace(match: re.Match[str]) -> str:
        if match[1]:
            return bytes(int(code, 8) for code in match[1].split("\\")[1:]).decode("utf-8", LENIENT)
        return _ESCAPES.get(match[2], match[2])

    return re.sub(r"((?:\\[0-3][0-7]{2})+)|\\(.)", replace, text) if "\\" in text else text


def unparse(value: Any) -> str:
    """New ClassAd syntax."""
    if is_expression(value):
        return expression_text(value)
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
    if isinstance(value, list):
        return "{ " + ",".join(map(unparse, value)) + " }"
    if isinstance(value, dict):
        return "[ " + "; ".join(f"{_written(name)} = {unparse(item)}" for name, item in value.items()) + " ]"
    return "undefined" if value is None else str(value).lower()


def _written(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else quoted(name)


def quoted(name: str) -> str:
    return "'" + name.replace("\\", "\\\\").replace("'", "\\'") + "'"
