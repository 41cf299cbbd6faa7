"""A second machine is a set of namespaces with a boot id, a machine id and a host name of its own."""

import shutil
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from condorbus.common.system.machine import _LOCAL_LOCKS
from condorbus.common.system.occupancy import occupy
from condorbus.consumers.store import open_store
from tests.servers.install import HOME
from tests.servers.server import require, wait_for

_BOOT = """
mount --bind "$IDS/boot" /proc/sys/kernel/random/boot_id
[ ! -e /etc/machine-id ] || mount --bind "$IDS/machine" /etc/machine-id
"""


@pytest.fixture
def machine(cli, tmp_path):
    """Starts a command on a machine. Killing the process ends all that runs there."""
    unshare = ["unshare", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this account may not make namespaces")
    started = []

    def start(host, *words, boot=_BOOT, mount=""):
        (ids := tmp_path / uuid.uuid4().hex).mkdir()
        (ids / "boot").write_text(ids.name)
        (ids / "machine").write_text(host)
        script = f'{boot}\n{mount}\necho {host} >/proc/sys/kernel/hostname\nexec "$@"'
        with (ids / "err").open("w") as err:
            command = [*unshare, "sh", "-ec", script, "sh", sys.executable, "-m", "condorbus.cli", *words]
            process = subprocess.Popen(command, env=cli.environment | {"IDS": str(ids)}, stderr=err)
        process.said = (ids / "err").read_text
        started.append(process)
        if words[0] == "tail":
            wait_for(lambda: "Listening" in process.said() or process.poll() is not None, "tail")
            assert process.poll() is None, process.said()
        return process

    cli("init")
    yield start
    for process in started:
        process.kill()
        process.wait()


def test_a_second_machine_is_refused_until_the_first_has_died(cli, machine, tmp_path):
    first = machine("login1", "tail")
    for words in (["status"], ["query", "job"], ["init"]):
        said = cli(*words, expect=1).stderr
        assert "in use on login1" in said
        assert "--data-dir on a local disk" in said
    shutil.copytree(cli.config.data_dir, tmp_path / "copy")
    cli("status", "--data-dir", tmp_path / "copy")
    standby = cli.start("consume", "index")
    wait_for(lambda: "in use on login1" in standby.err.read_text(), "the standby to wait")
    first.kill()
    wait_for(lambda: "consumer is running" in standby.err.read_text(), "the standby to take over")
    assert machine("login1", "status").wait() == 1


def test_a_container_or_a_renamed_host_is_the_same_machine(cli, machine):
    with closing(open_store(cli.config)):
        assert machine("3f9c1a7e", "status", boot="").wait() == 0


def test_where_locks_stay_on_each_machine_open_files_count(cli, machine):
    require("bindfs")
    if not Path("/dev/fuse").exists():
        pytest.skip("this machine has no FUSE")
    data, [library, *_] = cli.config.data_dir, (HOME / "bindfs").rglob("libfuse*.so*")
    mount = f"LD_LIBRARY_PATH={library.parent} {HOME}/bindfs/usr/bin/bindfs {data} {data}"
    assert machine("login2", "status", mount=mount).wait() == 0
    first = machine("login1", "tail", mount=mount)
    second = machine("login2", "status", mount=mount)
    assert (second.wait(), "in use on login1" in second.said()) == (1, True)
    first.kill()
    first.wait()
    rebooted = machine("login1", "tail", mount=mount)
    rebooted.kill()
    rebooted.wait()
    second = machine("login2", "status", mount=mount)
    assert second.wait() == 1
    Path(second.said().split("delete ")[1].strip()).unlink()
    assert machine("login2", "status", mount=mount).wait() == 0


@pytest.mark.parametrize("left", [b"", b"\xff{", b'{"host": "old", "boot": "1"}'])
def test_processes_that_start_together_all_get_in(tmp_path, left):
    (tmp_path / "machine.lock").write_bytes(left)
    with ThreadPoolExecutor(16) as threads:
        held = list(threads.map(occupy, [tmp_path] * 16))
    assert not any(each.closed for each in held)
    for each in held:
        each.close()


@pytest.mark.parametrize(
    ("mount", "is_local"),
    [
        ("ext4 /dev/sda1 rw", False),
        ("nfs4 home:/home rw,vers=4.2,local_lock=none,addr=10.0.0.1", False),
        ("nfs home:/home rw,vers=3,nolock,local_lock=all", True),
        ("lustre 10.0.0.1@tcp:/home rw,flock", False),
        ("lustre 10.0.0.1@tcp:/home rw,localflock", True),
        ("gpfs home rw", True),
        ("fuse.sshfs ann@home: rw", True),
        ("fuse.glusterfs home:/v rw", False),
    ],
)
def test_the_mount_says_whether_locks_reach_other_machines(mount, is_local):
    assert bool(_LOCAL_LOCKS.search(mount)) == is_local
