"""Hands one pool's IDTOKEN to one worker. HTCondor takes tokens only from a directory."""

import base64
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from condorbus.common.config.credentials import read_secret
from condorbus.common.config.settings import TOKEN, TOKEN_FILE
from condorbus.common.errors import AccessDeniedError, UsageError
from condorbus.common.system import clock
from condorbus.common.units import iso


def read_tokens(parameters: Mapping[str, str]) -> dict[str, float | None]:
    """Each token of a pool, and when it expires. As in HTCondor, there is one a line and # begins a comment."""
    file = parameters.get(TOKEN_FILE, "")
    lines = map(str.strip, read_secret("the token", parameters.get(TOKEN, ""), file).splitlines())
    wrong = UsageError(f"{file or 'the token'} is not an IDTOKEN, as condor_token_create prints one")
    tokens: dict[str, float | None] = {}
    for token in (line for line in lines if line and not line.startswith("#")):
        if not re.fullmatch(r"[\w=-]+\.[\w=-]+\.[\w=-]+", token, re.ASCII):
            raise wrong
        try:
            expiry = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")).get("exp")
            tokens[token] = None if expiry is None else float(expiry)
        except (ValueError, TypeError, AttributeError):
            raise wrong from None
    if not tokens and (file or parameters.get(TOKEN)):
        raise wrong
    return tokens


def with_current_token(parameters: Mapping[str, str]) -> dict[str, str]:
    """Reads the file anew, so that a renewed token needs no restart. A failure is that pool's outage."""
    try:
        tokens = read_tokens(parameters)
    except UsageError as error:
        raise AccessDeniedError(str(error)) from error
    valid = [token for token, expiry in tokens.items() if expiry is None or expiry > clock.now()]
    if tokens and not valid:
        raise AccessDeniedError(
            f"the token expired at {iso(max(0, *(each or 0 for each in tokens.values())))}"
        )
    others = {name: value for name, value in parameters.items() if name not in (TOKEN, TOKEN_FILE)}
    return others | {TOKEN: "\n".join(valid)} if valid else others


@contextmanager
def handed_over(parameters: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """The parameters, with a private directory in place of the token.

    The directory holds only a link to an open file without a name, so no kill leaves a copy behind.
    """
    others = dict(parameters)
    if (token := others.pop(TOKEN, None)) is None:
        yield others
        return
    with (
        tempfile.TemporaryDirectory(prefix="condorbus-token-", ignore_cleanup_errors=True) as directory,
        tempfile.TemporaryFile(buffering=0) as file,
    ):
        file.write(f"{token}\n".encode())
        Path(directory, "token").symlink_to(f"/proc/{os.getpid()}/fd/{file.fileno()}")
        yield others | {"SEC_TOKEN_DIRECTORY": directory}
