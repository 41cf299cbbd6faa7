"""The adapter for DuckDB. Each process has one database in memory, which is loaded when it is first needed."""

import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from condorbus.common.errors import UnavailableError

MEMORY = "600MB"
"""What does not fit goes to temporary files. A statement for which that fails may have most of the machine's."""
MAX_THREADS = 8
FETCH = 2048
_numbers = itertools.count()
_databases: dict[int, Any] = {}
_unused: list[tuple[int, str]] = []


class EngineError(UnavailableError):
    """DuckDB could not read or write a file, or ran out of memory."""


class Table:
    """The rows of a SELECT. In SQL it is written as its name, and it lives as long as this object."""

    def __init__(self, select: str) -> None:
        self._name, self._pid, self._unused = f"t{next(_numbers)}", os.getpid(), _unused
        while _unused:
            if (spent := _unused.pop())[0] == self._pid:
                run(f"DROP TABLE IF EXISTS {spent[1]}")
        [(self.rows,)] = rows(f"CREATE TABLE {self} AS {select}")

    def __str__(self) -> str:
        return self._name

    def __del__(self) -> None:
        self._unused.append((self._pid, self._name))


def rows(statement: str) -> Iterator[tuple[Any, ...]]:
    """Streamed. Other statements may run meanwhile."""
    import duckdb

    with _database(os.getpid()).cursor() as cursor:
        try:
            try:
                cursor.execute(statement)
            except duckdb.OutOfMemoryException:
                cursor.execute("RESET memory_limit").execute(statement)
            while batch := cursor.fetchmany(FETCH):
                yield from batch
        except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException):
            raise
        except duckdb.Error as error:
            raise EngineError(f"DuckDB failed: {str(error).splitlines()[0]}") from error
        except RuntimeError as error:
            if str(error) != "Query interrupted":
                raise
            cursor.interrupt()
            raise KeyboardInterrupt from None


def run(statement: str) -> None:
    list(rows(statement))


def name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def literal(value: str | float | None) -> str:
    if isinstance(value, str):
        parts = ["'" + part.replace("'", "''") + "'" for part in value.split("\0")]
        return parts[0] if len(parts) == 1 else f"({' || chr(0) || '.join(parts)})"
    if value is None or isinstance(value, bool):
        return "NULL" if value is None else str(value).upper()
    return f"'{value!r}'::{'DOUBLE' if isinstance(value, float) else 'BIGINT'}"


def among(column: str, values: Collection[Any], kind: str) -> str:
    """`kind` is their type in SQL. Many of them are parsed far sooner as one text."""
    if len(values) <= 8 and not kind.endswith("[]"):
        return f"{column} IN ({', '.join(map(literal, values))})" if values else f"{column} != {column}"
    listed = literal(msgspec.json.encode(list(values)).decode())
    return f"{column} IN (SELECT unnest(from_json({listed}, '[\"{kind}\"]')))"


def first_of(values: Iterable[str | None], otherwise: str = "NULL") -> str:
    """The first that is not NULL."""
    given = [each for each in values if each]
    return f"coalesce({', '.join(given)})" if len(given) > 1 else given[0] if given else otherwise


def any_of(tests: Iterable[str]) -> str:
    return f"({' OR '.join(tests) or 'FALSE'})"


def all_of(tests: Iterable[str]) -> str:
    return f"({' AND '.join(tests) or 'TRUE'})"


def _database(pid: int) -> Any:
    """A fork gets one of its own, since it does not have the threads of its parent's.

    Two threads can each make one at first. Both then use the same, or a table would be in the other.
    """
    return _databases.get(pid) or _databases.setdefault(pid, _connect(pid))


def _connect(pid: int) -> Any:
    import duckdb

    settings = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "preserve_insertion_order": False,
        # It would fill the memory with copies of files that the system has at hand anyway.
        "enable_external_file_cache": False,
        "memory_limit": MEMORY,
        "threads": min(MAX_THREADS, os.cpu_count() or 1),
        "temp_directory": _spill_folder(pid),
    }
    return duckdb.connect(config=settings)  # type: ignore[arg-type]


def _spill_folder(pid: int) -> str:
    """DuckDB makes it if it must, open to all, so it lies in a private one. Empty if there can be none."""
    with suppress(OSError):
        private = Path(tempfile.gettempdir(), f"condorbus-spill-{os.geteuid()}")
        private.mkdir(0o700, exist_ok=True)
        if (found := private.lstat()).st_uid == os.geteuid() and found.st_mode == stat.S_IFDIR | 0o700:
            for left in private.iterdir():
                if left.name.isdecimal() and not _is_running(int(left.name)):
                    shutil.rmtree(left, ignore_errors=True)
            return str(private / str(pid))
    return ""


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
