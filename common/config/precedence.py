"""Merges credentials from the config file, the environment and flags."""

import os
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from condorbus.common.errors import UsageError

from .settings import Access, Config, Pool

_SECRETS = ("password", "password_file", "api_key", "api_key_file")
_TOKENS = ("token", "token_file")
_TLS_FILES = ("ca_file", "cert_file", "key_file")
SWITCH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def may_hold_secret(variable: str) -> bool:
    return variable.startswith(
        ("CONDORBUS_BROKER", "CONDORBUS_SEARCH", "CONDORBUS_KIBANA", "CONDORBUS_POOL_")
    )


def in_directory(directory: Path, path: str) -> str:
    return str(directory / os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown user)


def with_credentials(config: Config, flags: Mapping[str, str | None]) -> Config:
    """Leaves each server and pool one secret at most. That one is used even if the URL has a password."""
    return msgspec.structs.replace(
        config,
        broker_access=_server_access("broker", config.broker, config.broker_access, flags),
        search_access=_server_access("search", config.search, config.search_access, flags),
        kibana_access=_server_access("kibana", config.kibana, config.kibana_access, flags),
        pools={name: _pool_with_token(name, config) for name in config.pools},
    )


def _server_access(server: str, url: str, access: Access, flags: Mapping[str, str | None]) -> Access:
    if not url:
        return access
    variable, section, parts = f"CONDORBUS_{server.upper()}", f"{server}_access", urlsplit(url)
    in_url = [f"the {server} URL"] if parts.password else []
    in_variables = _variables(variable, _SECRETS)
    in_file = [f"{section}.{key}" for key in _SECRETS if getattr(access, key)]
    # The first place that has a secret wins: the flag, the environment, the file.
    if in_url and flags.get(server) is not None:
        in_variables, in_file = {}, []
    elif in_variables or (in_url and os.environ.get(variable)):
        in_file = []
        _only_one([*(in_url if os.environ.get(variable) else []), *_names(variable, in_variables)])
    else:
        _only_one([*in_url, *in_file])
    changes = ({} if in_file else dict.fromkeys(_SECRETS, "")) | in_variables
    access = msgspec.structs.replace(access, **changes, **_variables(variable, _TLS_FILES))
    if switch := os.environ.get(f"{variable}_VERIFY"):
        if switch.lower() not in SWITCH:
            raise UsageError(f"{variable}_VERIFY must be true or false")
        access = msgspec.structs.replace(access, verify=SWITCH[switch.lower()])
    _check(server, url, access)
    return access


def _check(server: str, url: str, access: Access) -> None:
    section, parts = f"{server}_access", urlsplit(url)
    if server == "broker" and (access.api_key or access.api_key_file):
        raise UsageError("the broker takes a password, not an API key")
    if (access.password or access.password_file) and not parts.username:
        raise UsageError(f"the {server} has a password but no user; write {parts.scheme}://USER@HOST")
    for key in _TLS_FILES:
        if getattr(access, key) and not parts.scheme.endswith("s"):
            raise UsageError(
                f"{section}.{key} is set, so the {server} URL must begin with {parts.scheme}s://"
            )
    if access.key_file and not access.cert_file:
        raise UsageError(f"{section}.key_file needs {section}.cert_file")


def _pool_with_token(name: str, config: Config) -> Pool:
    pool, prefix = config.pools[name], _prefix_of(name)
    if in_variables := _variables(prefix, _TOKENS):
        _only_one(_names(prefix, in_variables))
        if twins := [other for other in config.pools if other != name and _prefix_of(other) == prefix]:
            raise UsageError(f"{prefix}_TOKEN could be for the pool {name} or {twins[0]}; rename one")
        pool = msgspec.structs.replace(pool, **(dict.fromkeys(_TOKENS, "") | in_variables))
    given = [f"pools.{name}.{key}" for key in _TOKENS if getattr(pool, key)]
    directories = [key for key in pool.htcondor if key.upper() == "SEC_TOKEN_DIRECTORY"]
    _only_one([*given, *(f"pools.{name}.htcondor.{key}" for key in directories[:1])])
    return pool


def _prefix_of(pool: str) -> str:
    return "CONDORBUS_POOL_" + pool.upper().replace("-", "_")


def _variables(prefix: str, keys: tuple[str, ...]) -> dict[str, str]:
    found = {key: value for key in keys if (value := os.environ.get(f"{prefix}_{key.upper()}"))}
    return found | {key: in_directory(Path(), found[key]) for key in found if key.endswith("_file")}


def _names(prefix: str, found: Mapping[str, str]) -> list[str]:
    return [f"{prefix}_{key.upper()}" for key in found]


def _only_one(places: list[str]) -> None:
    if len(places) > 1:
        raise UsageError(f"both {places[0]} and {places[1]} give a secret; keep one")
