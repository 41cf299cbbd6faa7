import os
import stat
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from condorbus.common.bus.sqlite import SqliteBus
from condorbus.common.messages.topics import subscriber_queue
from tests.support import needs_root

STRANGER = 54321


@pytest.fixture(params=[0o000, 0o077], autouse=True)
def umask(request):
    before = os.umask(request.param)
    yield request.param
    os.umask(before)


def modes(folder):
    return {stat.filemode(path.lstat().st_mode) for path in (folder, *folder.rglob("*"))}


def use(folder, look=modes):
    """Looks while the files are open, since SQLite removes some when it closes."""
    with closing(SqliteBus(folder)) as bus, closing(bus.listen(subscriber_queue(("#",), "named"))):
        bus.hold("lock")
        assert (folder / "bus.sqlite-wal").exists()
        return look(folder)


def test_all_that_is_created_is_for_the_owner_but_a_file_that_was_asked_for(cli, tmp_path, umask):
    cli("demo", "--namespace", cli.config.namespace)
    assert modes(tmp_path / "data") == use(cli.config.directory) == {"drwx------", "-rw-------"}
    cli("hostmap", "export", "map.json")
    assert (tmp_path / "map.json").stat().st_mode & 0o777 == 0o666 & ~umask


def test_other_is_taken_off_an_open_folder_but_not_off_the_one_above(tmp_path):
    use(tmp_path / "ns")
    for path in (tmp_path, *tmp_path.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    assert use(tmp_path / "ns") == {"drwxr-x---", "-rw-r-----"}
    assert tmp_path.stat().st_mode & 0o777 == 0o755


def test_in_a_folder_with_other_uses_only_our_files_are_closed(tmp_path):
    (tmp_path / "notes").touch()
    (tmp_path / "store.sqlite.link").symlink_to("notes")
    (tmp_path / "notes").chmod(0o644)
    tmp_path.chmod(0o755)
    assert use(tmp_path) == {"drwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx", "drwx------", "-rw-------"}


@pytest.mark.parametrize(
    ("above", "expected"), [(0o2770, {"drwxrws---", "-rw-rw----"}), (0o750, {"drwx------", "-rw-------"})]
)
def test_a_new_namespace_takes_only_the_group_of_a_setgid_folder(tmp_path, above, expected):
    tmp_path.chmod(above)
    assert use(tmp_path / "ns") == expected


@needs_root
@pytest.mark.parametrize(("mode", "shown"), [(0o770, "drwxrwx---"), (0o2775, "drwxrws---")])
def test_a_group_that_was_given_the_folder_can_use_new_files(tmp_path, mode, shown):
    os.chown(tmp_path, -1, STRANGER)
    tmp_path.chmod(mode)
    assert use(tmp_path, lambda folder: {path.stat().st_gid for path in folder.rglob("*")}) == {STRANGER}
    assert use(tmp_path) == {shown, "-rw-rw----"}


@needs_root
def test_a_member_of_the_group_can_work_in_a_folder_that_is_not_theirs():
    # Only root can reach the usual folder of a test.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o2770)
        use(folder)
        folder.chmod(0o2775)
        os.seteuid(STRANGER)
        try:
            assert use(folder) == {"drwxrwsr-x", "drwxrws---", "-rw-rw----"}
        finally:
            os.seteuid(0)
