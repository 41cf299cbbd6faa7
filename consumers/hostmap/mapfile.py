"""The host map as a `.json` file, or as the pickled `dict[str, set[str]]` that accounting scripts load."""

import io
import json
import os
import pickle
import pickletools
import shutil
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec

from condorbus.common.classad.raw import LENIENT
from condorbus.common.config.addresses import split_list
from condorbus.common.config.loading import MAP_SUFFIXES
from condorbus.common.errors import CondorbusError, UsageError
from condorbus.common.units import MIB

from .entries import Entry

MAX_BYTES = 16 * MIB
MAX_HOSTS = 1_000_000
PICKLE_PROTOCOL = 2
"""Old enough for every script, those for Python 2 included."""
_CONTAINERS = {
    *(
        (module, name)
        for module in ("builtins", "__builtin__")
        for name in ("set", "frozenset", "list", "dict")
    ),
    *(("collections", name) for name in ("defaultdict", "OrderedDict")),
}
Hosts = dict[str, set[str]]


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _CONTAINERS:
            raise ValueError(f"it holds {module}.{name}, which is not a plain container")
        return super().find_class(module, name)


def check_name(path: Path) -> None:
    if path.suffix.lower() not in MAP_SUFFIXES:
        raise UsageError(f"{path} must end in .json or .pkl")


def read(path: Path, *, missing_ok: bool = False) -> Hosts:
    """The content decides the format. Nothing in a pickle is ever run."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        if missing_ok and isinstance(error, FileNotFoundError):
            return {}
        raise CondorbusError(f"cannot read {path}: {error.strerror}") from error
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // MIB} MiB")
        if not data.strip():
            raise ValueError("it is empty")
        encoding = json.detect_encoding(data)
        is_json = data[:400].decode(encoding, "replace").lstrip()[:1] in ("{", "[", "/", "#", "`")
        return _checked(msgspec.json.decode(data.decode(encoding, LENIENT)) if is_json else _unpickle(data))
    # Unpickling damaged data can raise nearly anything.
    except Exception as error:
        raise CondorbusError(f"{path} is not a host map, and was left as it is: {error}") from error


def merge(path: Path, hosts: Mapping[str, Collection[str]], hearsay: Collection[str] = ()) -> Hosts:
    """Lay these entries over the file's. None of the file's is dropped or emptied. Returns the result.

    The machines in `hearsay` only fill in what the file lacks.
    """
    before = read(path, missing_ok=True)
    known = {machine.lower() for machine, each in before.items() if each}
    news = {name: each for name, each in hosts.items() if not (name in hearsay and name.lower() in known)}
    by_lower = {machine.lower(): set(each) for machine, each in news.items()}
    after = {
        machine: by_lower.get(machine.lower()) or before.get(machine, set()) for machine in (*before, *news)
    }
    if after != before or not path.exists():
        _write(path, dict(sorted(after.items())))
    return after


def merge_entries(path: Path, entries: Collection[Entry]) -> Hosts:
    """An entry that came from an imported map does not replace the file's own, which may be newer."""
    return merge(path, {e.machine: e.hosts for e in entries}, {e.machine for e in entries if e.is_hearsay})


def _unpickle(data: bytes) -> object:
    # The unpickler would set memory aside for whatever number a damaged file gives here.
    if any(
        code.name.endswith("PUT") and int(number or 0) > len(data)
        for code, number, _ in pickletools.genops(data)
    ):
        raise ValueError("it is damaged")
    return _PlainUnpickler(io.BytesIO(data), encoding="utf-8").load()


def _checked(found: object) -> Hosts:
    if not isinstance(found, dict):
        raise ValueError("it is not a mapping of machines to hosts")
    hosts: Hosts = {}
    total = 0
    for machine, each in found.items():
        values = split_list(each) if isinstance(each, str) else each
        if not (isinstance(machine, str) and isinstance(values, set | frozenset | list | tuple)):
            raise ValueError(f"entry {len(hosts) + 1} is not a name with a set of hosts")
        if (total := total + len(values)) > MAX_HOSTS:
            raise ValueError(f"it has more than {MAX_HOSTS} hosts")
        if not all(isinstance(value, str) for value in values):
            raise ValueError(f"a host of {machine[:100]!r} is not text")
        hosts[machine] = set(values)
    return hosts


def _write(path: Path, hosts: Hosts) -> None:
    """A reader sees the old file or the new one. A link and the permissions stay."""
    if path.suffix.lower() == ".json":
        data = (
            msgspec.json.format(msgspec.json.encode({name: sorted(each) for name, each in hosts.items()}))
            + b"\n"
        )
    else:
        data = pickle.dumps({machine: set(each) for machine, each in hosts.items()}, PICKLE_PROTOCOL)
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if draft.exists():
            draft.unlink()
        raise CondorbusError(f"cannot write {path}: {error.strerror}") from error
