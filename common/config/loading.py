"""Builds a `Config` from the TOML file, the environment and flags, and says exactly what is wrong."""

import difflib
import json
import os
import re
import tomllib
import types
import typing
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import msgspec

from condorbus.common.ads.kinds import KINDS
from condorbus.common.classad.raw import LENIENT
from condorbus.common.errors import UsageError
from condorbus.common.units import MIB, parse_duration, parse_size, parse_zone

from .addresses import COLLECTOR_PORT, check_url, parse_address, parse_endpoint, split_list, without_password
from .precedence import SWITCH, in_directory, with_credentials
from .settings import Config, Pool
from .shards import Shard

Place = str | os.PathLike[str]
MAX_FILE_BYTES = 4 * MIB
MAX_KEY_PARTS = 32
"""The time that `tomllib` takes for a dotted key grows with the square of its parts."""
FLAGS = (
    "config",
    "broker",
    "search",
    "data_dir",
    "namespace",
    "origin",
    "kinds",
    "interval",
    "timeout",
    "shard",
    "kibana",
    "listen",
    "page_listen",
    "page_accounts",
    "page_open",
    "timezone",
    "log_format",
)
MAP_SUFFIXES = (".json", ".pkl", ".pickle")
_HOST = re.compile(r"<[^<>\s]+>|(\[[0-9a-fA-F:.]+\]|\w[\w.-]*)(:[0-9]{1,5})?(\?\S+)?", re.ASCII)
# A string or a comment. Its end is optional, so that one that is left open is not scanned again and again.
_QUOTED = re.compile(
    r'"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.)*+"?'
    r"|'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|#.*"
)
_NO_BREAK_SPACE = re.compile(f"({_QUOTED.pattern})|[\xa0\u2007\u202f]")
_LONG_KEY = re.compile(rf"(?:\.[^.=,\n]*+){{{MAX_KEY_PARTS}}}")


def load(flags: Mapping[str, str | None] | None = None, pools: Sequence[str] = ()) -> Config:
    """A flag beats its `CONDORBUS_*` variable, which beats the file. `pools` are values of `--pool`."""
    given = {
        name: value
        for name in FLAGS
        if (value := (flags or {}).get(name)) is not None
        or (value := os.environ.get(f"CONDORBUS_{name.upper()}"))
    }
    path = given.pop("config", None)
    config = _read(Path(path).expanduser()) if path else Config()
    types_by_name = _field_types(Config)
    changes = {
        name: _build(types_by_name[name], value, "--" + name.replace("_", "-"))
        for name, value in given.items()
    }
    config = msgspec.structs.replace(config, **changes)
    chosen = _choose_pools(config, pools or pools_from_environment())
    for name, check in config.checks.items():
        for pool_of_check in check.pools or ():
            if pool_of_check not in config.pools | chosen:
                raise unknown(f"pool in checks.{name}", pool_of_check, config.pools | chosen)
    # What the command line says holds for every pool and kind, whatever the file says of them.
    cleared = dict.fromkeys(changes.keys() & {"interval", "timeout"})
    for name, pool in chosen.items():
        kinds = None if "kinds" in changes else pool.kinds
        chosen[name] = msgspec.structs.replace(pool, **cleared, kinds=kinds, ads=_replaced(pool.ads, cleared))
    config = msgspec.structs.replace(config, pools=chosen, ads=_replaced(config.ads, cleared))
    _check(config)
    return with_credentials(config, flags or {})


def listed_pools(flags: Mapping[str, str | None]) -> tuple[str, list[str]]:
    """Where the pools are listed, if not only on the command line, and all their names there."""
    if path := flags.get("config") or os.environ.get("CONDORBUS_CONFIG"):
        file = Path(path).expanduser()
        if names := list(_read(file).pools):
            return str(file.resolve()), names
    names = [pool_name(value) for value in pools_from_environment() if "=" in value]
    return "CONDORBUS_POOL" if names else "", names


def pools_from_environment() -> list[str]:
    return os.environ.get("CONDORBUS_POOL", "").split()


def pool_name(value: str) -> str:
    """The name of the pool that a value of `--pool` means."""
    name, hosts = _split_pool(value)
    if name is not None:
        return name
    first = parse_address(hosts[0])
    place = first.host if first.port == COLLECTOR_PORT else f"{first.host}-{first.port}"
    return re.sub(r"[^a-z0-9_-]+", "-", place).strip("-")


def names_collectors(value: str) -> bool:
    """Whether a value of `--pool` gives hosts, and not only the name of a pool."""
    return value.lower() == "localhost" or not re.fullmatch(r"[\w-]+", value)


def config_of(config: Place | Config | None, **options: Place | None) -> Config:
    """For the Python API, whose arguments are the common options. A `Config` is taken as it is."""
    given = {name: os.fspath(value) for name, value in options.items() if value is not None}
    if not isinstance(config, Config):
        return load(given | ({} if config is None else {"config": os.fspath(config)}))
    if given:
        raise UsageError(f"a Config already has its {', '.join(options)}")
    return config


def unknown(what: str, word: str, choices: Collection[str]) -> UsageError:
    close = difflib.get_close_matches(word.rpartition(".")[2].lower(), choices, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
    return UsageError(f"unknown {what} {word[:200]!r}; {hint}")


def _replaced(sections: dict[str, Any], changes: Mapping[str, None]) -> dict[str, Any]:
    return {name: msgspec.structs.replace(section, **changes) for name, section in sections.items()}


def _read(path: Path) -> Config:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UsageError(f"a config file may have at most {MAX_FILE_BYTES // MIB} MiB")
        table = _parse(data.decode(json.detect_encoding(data), LENIENT))
        table |= {key: str(table[key]) for key in ("listen", "page_listen") if type(table.get(key)) is int}
        config: Config = _build(Config, table, "", path.absolute().parent)
    except OSError as error:
        raise UsageError(f"cannot read the config {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    return config


def _parse(text: str) -> dict[str, Any]:
    # Text pasted from a web page has no-break spaces. In a string, which may be a password, they are meant.
    text = _NO_BREAK_SPACE.sub(lambda found: found[1] or " ", re.sub(r"\r++\n?", "\n", text))
    bare = _QUOTED.sub(lambda found: "\n" * found[0].count("\n"), text)
    if found := _LONG_KEY.search(bare):
        line = bare.count("\n", 0, found.start()) + 1
        raise UsageError(f"the key in line {line} has more than {MAX_KEY_PARTS} parts")
    return tomllib.loads(text)


def _field_types(struct: type[msgspec.Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(struct)}


def _build(expected: Any, value: object, key: str, directory: Path | None = None) -> Any:
    """Converts one level at a time, since msgspec's own errors leave out the names of tables.

    `directory` is that of the config file, which its paths are relative to.
    """
    arguments = typing.get_args(expected)
    if typing.get_origin(expected) in (typing.Union, types.UnionType) and type(None) in arguments:
        return _build(arguments[0], value, key, directory)
    is_struct = isinstance(expected, type) and issubclass(expected, msgspec.Struct)
    if is_struct or typing.get_origin(expected) is dict:
        if not isinstance(value, dict):
            raise UsageError(f"{key} must be a table, as in [{key}]")
        if not is_struct:
            value = _undotted(value) if arguments[1] in (str, list[str]) else value
            return {
                name: _build(arguments[1], item, f"{key}.{name}", directory) for name, item in value.items()
            }
        fields, prefix = _field_types(expected), key + "." if key else ""
        built = {}
        for name, item in value.items():
            if name not in fields:
                raise unknown("key", prefix + name, fields)
            built[name] = _build(fields[name], item, prefix + name, directory)
            if directory and (name == "data_dir" or (name.endswith("file") and item)):
                built[name] = in_directory(directory, item)
        return expected(**built)
    try:
        if isinstance(value, str) and typing.get_origin(expected) in (list, tuple):
            value = split_list(value)
        elif isinstance(value, str) and getattr(arguments and arguments[-1], "title", None) == "duration":
            value = parse_duration(value)
        elif isinstance(value, str) and getattr(arguments and arguments[-1], "title", None) == "size":
            value = parse_size(value, "B")
        elif isinstance(value, str) and expected is bool and directory is None:
            value = SWITCH.get(value.lower(), value)
        elif typing.get_origin(expected) is typing.Literal and value not in arguments:
            raise unknown("choice", str(value), arguments)
        return msgspec.convert(value, expected)
    except (msgspec.ValidationError, UsageError) as error:
        raise UsageError(f"{key}: {error}") from error


def _undotted(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads an unquoted host name as nested tables; this puts the name together again."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        flat |= _undotted(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat


def _split_pool(value: str) -> tuple[str | None, list[str]]:
    # Such a value would become the pool's name, with any password in it.
    if "://" in value:
        raise UsageError(f"--pool takes HOST or HOST:PORT, not a URL such as {without_password(value)!r}")
    named = re.fullmatch(r"([^=?<]*)=(.*)", value, re.DOTALL)
    hosts = split_list(named[2] if named else value)
    if not hosts:
        raise UsageError(f"--pool {value!r} names no collector; write NAME=HOST1,HOST2")
    return (named[1].strip() if named else None), hosts


def _choose_pools(config: Config, values: Sequence[str]) -> dict[str, Pool]:
    if not values:
        return dict(config.pools)
    chosen: dict[str, Pool] = {}
    for value in values:
        name = value if value in config.pools else pool_name(value)
        if name in chosen:
            raise UsageError(f"the pool {name!r} is given twice; for failover write {name}=HOST1,HOST2")
        chosen[name] = config.pools.get(name, Pool())
        if value not in config.pools:
            chosen[name] = msgspec.structs.replace(chosen[name], collectors=_split_pool(value)[1])
    return chosen


def check_pool_name(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9_-]{1,100}", name):
        raise UsageError(f"the pool name {name!r} must be 1 to 100 of a-z, 0-9, _ and -")


def _check(config: Config) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_]{0,63}", config.namespace):
        raise UsageError(
            f"the namespace {config.namespace!r} must be 1 to 64 of a-z, 0-9 and _, and not begin with _"
        )
    Shard.parse(config.shard)
    parse_zone(config.timezone)
    if config.broker:
        example = "amqp://user:password@localhost:5672/"
        check_url("broker", config.broker, ("amqp", "amqps"), example, several=True)
    if config.search:
        check_url("search", config.search, ("http", "https"), "http://localhost:9200")
    if config.kibana:
        check_url("Kibana", config.kibana, ("http", "https"), "http://localhost:5601")
    if config.page_url:
        check_url("page", config.page_url, ("http", "https"), "https://monitor.example.org/condorbus/")
    if config.listen:
        parse_endpoint("--listen", config.listen)
    for name, pool in config.pools.items():
        check_pool_name(name)
        for host in pool.collectors:
            if not _HOST.fullmatch(host) or not 0 < parse_address(host).port < 65536:
                raise UsageError(f"the collector {host!r} of pool {name} is not HOST or HOST:PORT")
    if config.record_log and 0 < config.record_log.size < 1 << 16:
        raise UsageError('record_log.size is under 64 KiB; give its unit, as in "2GiB", or 0 for no log')
    for day in config.rates.since if config.rates else ():
        try:
            date.fromisoformat(day)
        except ValueError:
            raise UsageError(f"rates.since.{day} needs a date, as in [rates.since.2027-01-01]") from None
    if config.hostmap.file and Path(config.hostmap.file).suffix.lower() not in MAP_SUFFIXES:
        raise UsageError("hostmap.file must end in .json or .pkl")
    sections: list[Config | Pool] = [config, *config.pools.values()]
    for section in sections:
        if section.kinds == []:
            raise UsageError(f"kinds is empty; choose from {', '.join(KINDS)}")
        for kind in (*(section.kinds or ()), *section.ads):
            if kind not in KINDS:
                raise unknown("kind", kind, KINDS)
        for parameter in section.htcondor:
            if not re.fullmatch(r"[\w.]+", parameter, re.ASCII):
                raise UsageError(f"{parameter!r} is not the name of an HTCondor parameter")
