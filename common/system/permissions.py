"""Whether another account may read a file, by its mode or its POSIX ACL."""

import os
import pwd
import struct
import sys
from contextlib import suppress
from pathlib import Path

from .datadir import granted

_READ, _ENTER = 4, 1
_NAMED_USER, _OWNING_GROUP, _NAMED_GROUP = 2, 4, 8


def may_read(uid: int, path: Path) -> bool:
    """Bits that a umask may have left on `path` grant nothing: those of "other", and an open folder's group's.

    Raises OSError.
    """
    path, groups = path.resolve(), _groups_of(uid)
    groups_here = groups if granted(path) or not path.is_dir() else set()
    return bool(_rights(uid, groups_here, path, other=0) & _READ) and all(
        _rights(uid, groups, above, other=0o007) & _ENTER for above in path.parents
    )


def _groups_of(uid: int) -> set[int]:
    with suppress(KeyError):
        account = pwd.getpwuid(uid)
        return set(os.getgrouplist(account.pw_name, account.pw_gid))
    return set()


def _rights(uid: int, groups: set[int], path: Path, other: int) -> int:
    """As in acl(5). With an ACL, the mode's group bits are the mask of its entries."""
    found = path.stat()
    if found.st_uid == uid:
        return found.st_mode >> 6 & 7
    entries = _acl(path) or [(_OWNING_GROUP, 7, 0)]
    matching = [rights for tag, rights, who in entries if (tag, who) == (_NAMED_USER, uid)] or [
        rights
        for tag, rights, who in entries
        if (tag == _OWNING_GROUP and found.st_gid in groups) or (tag == _NAMED_GROUP and who in groups)
    ]
    if not matching:
        return found.st_mode & other
    return sum(bit for bit in (_READ, _ENTER) if any(each & bit for each in matching)) & found.st_mode >> 3


def _acl(path: Path) -> list[tuple[int, int, int]]:
    if sys.platform == "linux":
        with suppress(OSError):
            return list(struct.iter_unpack("<HHI", os.getxattr(path, "system.posix_acl_access")[4:]))
    return []
