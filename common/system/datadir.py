"""Keeps the data directory, which holds whole ads, private to its owner and any group that was granted it."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

_OUR_NAMES = re.compile(
    r"(bus|store|producer|job_events|sub\..+)\.sqlite.*|machine\.lock|locks|segments|simulation"
)


def make_directory(directory: Path) -> None:
    """Create a namespace's folder, or remove world access from it and our files. Raises OSError."""
    if not directory.is_dir():
        if not directory.parent.exists():
            make_directory(directory.parent)
        # A home directory has group bits too, so up here only a closed setgid folder counts as a grant.
        above = directory.parent.stat().st_mode
        with suppress(FileExistsError):
            directory.mkdir(0o700)
            _set_mode(directory, 0o700 | (above & 0o070 if above & 0o2007 == stat.S_ISGID else 0))
            # An empty folder was made for its owner's data. One with other uses, such as a home, was not.
            with suppress(PermissionError):
                if list(directory.parent.iterdir()) == [directory]:
                    _hand_over(directory)
    found = list(directory.iterdir())
    ours = [path for path in found if _OUR_NAMES.fullmatch(path.name)]
    # With `--data-dir .` the namespace may name a folder that has other uses.
    if len(ours) == len(found) and not directory.stat().st_mode & stat.S_ISVTX:
        _remove_world_access(directory.resolve())
    for path in ours:
        _remove_world_access(path)
        with suppress(OSError):
            for inner in () if path.is_symlink() else path.iterdir():
                _remove_world_access(inner)


def holds_data(directory: Path, name: str = "*") -> bool:
    """Whether a service has made this SQLite file, or any. Raises OSError."""
    return directory.exists() and any(path.match(f"{name}.sqlite") for path in directory.iterdir())


def create(path: Path, *, folder: bool = False) -> Path:
    """Make an empty file or folder in the data directory, unless it is there. Raises OSError."""
    if not path.parent.exists():
        make_directory(path.parent)
    with suppress(FileExistsError):
        if folder:
            path.mkdir(0o700)
        else:
            path.touch(0o600, exist_ok=False)
        share(path)
        _hand_over(path)
    return path


def share(path: Path) -> None:
    """Give the group of the folder above the rights that it has there, whatever the umask."""
    mode = 0o700 | granted(path.parent)
    with suppress(OSError):
        if mode & 0o070:
            os.chown(path, -1, path.parent.stat().st_gid, follow_symlinks=False)
    _set_mode(path, mode if path.is_dir() else mode & 0o660)


def file_mode(folder: Path) -> int:
    """For a library that sets the mode of its files itself."""
    return 0o600 | granted(folder) & 0o060


def granted(folder: Path) -> int:
    """A folder that is open to everyone has its group bits from a umask, unless it is setgid."""
    mode = folder.stat().st_mode
    return mode & 0o070 if mode & stat.S_ISGID or not mode & 0o007 else 0


def _hand_over(path: Path) -> None:
    """What root makes goes to the owner of the folder above, whose service could not open it otherwise."""
    if os.geteuid() == 0:
        with suppress(OSError):
            # By its descriptor, since that owner could put a link in its place.
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                found, above = os.fstat(descriptor), path.parent.stat()
                if above.st_uid and (found.st_nlink == 1 or stat.S_ISDIR(found.st_mode)):
                    os.fchown(descriptor, above.st_uid, above.st_gid)
            finally:
                os.close(descriptor)


def _remove_world_access(path: Path) -> None:
    with suppress(OSError):
        _set_mode(path, path.lstat().st_mode & 0o770)


def _set_mode(path: Path, mode: int) -> None:
    """Only on what we own. A file system may have no modes, and a file may go at any time."""
    with suppress(OSError):
        found = path.lstat()
        if found.st_uid == os.geteuid() and not stat.S_ISLNK(found.st_mode) and found.st_mode & 0o777 != mode:
            path.chmod(found.st_mode & 0o7000 | mode)
