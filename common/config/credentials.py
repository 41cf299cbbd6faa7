"""Passwords and keys, from wherever the config says that they are. No error here shows one."""

import base64
import json
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from condorbus.common.classad.raw import LENIENT
from condorbus.common.errors import UsageError

from .settings import Access

MAX_SECRET_BYTES = 65_536


class Login(NamedTuple):
    user: str | None
    password: str | None


def read_secret(what: str, value: str, file: str) -> str:
    """`value`, or the text of `file` without the line end that an editor or `echo` leaves."""
    if not file:
        return value
    try:
        with Path(file).open("rb") as stream:
            data = stream.read(MAX_SECRET_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {what} from {file}: {error.strerror}") from error
    if len(data) > MAX_SECRET_BYTES:
        raise UsageError(f"{file} is too large to hold {what}")
    if not (secret := data.decode(json.detect_encoding(data), LENIENT).strip("\r\n")):
        raise UsageError(f"{file} is empty, but should hold {what}")
    return secret


def login(server: str, url: str, access: Access) -> Login:
    parts = urlsplit(url)
    password = read_secret(f"the {server} password", access.password, access.password_file)
    if "\n" in password:
        raise UsageError(f"the {server} password has more than one line")
    return Login(
        None if parts.username is None else unquote(parts.username),
        password or (None if parts.password is None else unquote(parts.password)),
    )


def api_key(access: Access) -> str:
    """As it goes into a header. Elasticsearch hands a key out both that way and as an id and a secret."""
    key = read_secret("the API key", access.api_key, access.api_key_file).strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise UsageError("the API key must be one word: its encoded form, or ID:KEY")
    return base64.b64encode(key.encode()).decode() if ":" in key else key


def authorization(server: str, url: str, access: Access) -> str:
    """The value of the HTTP header, or an empty string."""
    if key := api_key(access):
        return f"ApiKey {key}"
    user, password = login(server, url, access)
    if user is None:
        return ""
    return "Basic " + base64.b64encode(f"{user}:{password or ''}".encode(errors="surrogateescape")).decode()


def refusal(authorization: str) -> str:
    """What a server means by answering 401 to this header."""
    return {
        "": "needs a user name and password, or an API key",
        "Basic": "refused the user name or password",
        "ApiKey": "refused the API key",
    }[authorization.partition(" ")[0]]
