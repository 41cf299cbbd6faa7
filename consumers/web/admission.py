"""Which accounts of this machine may read the page."""

import os
import pwd
import socket
from contextlib import suppress

from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.common.system.permissions import may_read

from .peers import End, account_at

_OPENING = "`--open` (the key page_open) opens the page to every account"


class Admission:
    """Raises UsageError for an unknown name in `page_accounts`."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._named = {0, os.geteuid(), *map(_uid_of, config.page_accounts)}

    def refusal(self, client: End, server: End) -> str:
        """Empty if this connection is admitted."""
        if (uid := account_at(client, server)) is not None and (uid in self._named or self._has_data(uid)):
            return ""
        return (
            f"{'this connection' if uid is None else f'the account {_name_of(uid)}'} may not read this page, which"
            " is for accounts that may read the data directory. The config key page_accounts admits further"
            f" accounts, and {_OPENING}"
        )

    def _has_data(self, uid: int) -> bool:
        """Asked anew each time, so a change of permissions needs no restart."""
        directory = self._config.directory
        with suppress(OSError):
            if self._config.search:
                # The ads are elsewhere, so a folder that someone else has made there proves nothing.
                return directory.stat().st_uid in (0, os.geteuid()) and may_read(uid, directory)
            store = directory / "store.sqlite"
            return may_read(uid, store if store.exists() else directory)
        return False


def check_kernel(server: End) -> None:
    """Raises UsageError unless the kernel names this process as the owner of its own connection."""
    try:
        with socket.create_connection(server, 5) as own:
            if account_at(own.getsockname()[:2], server) != os.geteuid():
                raise OSError("the kernel has no tcp_diag")
    except OSError as error:
        raise UsageError(
            f"cannot tell which account a request comes from ({error}), so the page stays closed; {_OPENING}"
        ) from error


def _uid_of(account: str | int) -> int:
    if isinstance(account, int) or (account.isascii() and account.isdigit()):
        return int(account)
    try:
        return pwd.getpwnam(account).pw_uid
    except (KeyError, ValueError) as error:
        raise UsageError(f"page_accounts: this machine has no account {account!r}") from error


def _name_of(uid: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return str(uid)
