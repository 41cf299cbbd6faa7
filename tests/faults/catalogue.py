"""The faults. Each breaks something, proves that it did, yields, and then puts back only what it took.

They are listed from the store back to the daemons. A round injects its faults in that order, since the
proof of each needs messages to flow from further back.
"""

import os
import shutil
import signal
import sqlite3
import subprocess
import time
from collections.abc import Callable
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import kombu
from filelock import FileLock

from condorbus.common.bus import Depth, open_bus
from condorbus.common.messages.topics import QUEUES, RECORDS
from condorbus.consumers.store import open_store
from tests.servers.server import wait_for
from tests.support import delete_queue, flip_a_bit, purge_queue

FAULTS = {}
_PIPELINE = ("produce", "index", "hostmap", "summary")


class Fault(NamedTuple):
    name: str
    inject: Callable
    claims: frozenset
    """Two faults that claim the same thing do not share a round."""
    needs: str
    loses: bool
    """It takes away records that the bus has confirmed."""

    def suits(self, rig):
        has = {"": True, "servers": rig.servers, "no servers": not rig.servers, "own disk": rig.has_own_disk}
        return has[self.needs]


def fault(name, claims, needs="", *arguments, loses=False):
    def register(function):
        def inject(rig):
            return contextmanager(function)(rig, *arguments)

        FAULTS[name] = Fault(name, inject, frozenset(claims.split()), needs, loses)
        return function

    return register


def _kill(server):
    pids = server.processes()
    server.stop()
    wait_for(lambda: all(_state(pid) in ("", "Z") for pid in pids), "the server to be dead")


@contextmanager
def _frozen(server):
    server.signal(signal.SIGSTOP)
    try:
        wait_for(lambda: all(_state(pid) in ("T", "", "Z") for pid in server.processes()[:2]), "it to stop")
        assert _state(server.processes()[0]) == "T"
        yield
    finally:
        server.signal(signal.SIGCONT)


def _state(pid):
    return subprocess.run(
        ["ps", "-o", "state=", "-p", str(pid)], capture_output=True, text=True
    ).stdout.strip()


def _depth(rig, queue):
    with closing(open_bus(rig.config)) as bus:
        return bus.depth(queue) or Depth(0, 0)


def _waiting_records(rig):
    return _depth(rig, RECORDS).messages


def _cut(rig, link):
    rig.relays[link].cut(rig.random.randint(2, 8))
    wait_for(lambda: not rig.relays[link].is_cutting, "the cuts")
    yield


def _stall(rig, link):
    relay = rig.relays[link]
    before = relay.held
    relay.stall()
    try:
        wait_for(lambda: relay.held > before, "bytes to be held back")
        rig.pause()
        yield
    finally:
        relay.resume()


@contextmanager
def _answering(rig, status, applies=lambda request, body: True):
    answered = []
    rig.verdict = lambda request, body: (
        (answered.append(status) or status) if applies(request, body) else None
    )
    try:
        wait_for(lambda: len(answered) > 2, f"requests to be answered with {status}")
        yield
    finally:
        rig.verdict = None


def _sql(path, statement, *parameters):
    with closing(sqlite3.connect(path, timeout=5, isolation_level=None)) as database:
        database.execute(statement, parameters)


# The store


@fault("kill -9 the process that seals and merges", "sealing", "no servers")
def _(rig):
    def kill_at_work():
        for indexer in rig.fleet.of("index"):
            with suppress(OSError):
                threads = Path(f"/proc/{indexer.pid}/task").iterdir()
                for pid in " ".join((each / "children").read_text() for each in threads).split():
                    if any(
                        each.readlink().suffix == ".parquet" for each in Path(f"/proc/{pid}/fd").iterdir()
                    ):
                        os.kill(int(pid), signal.SIGKILL)
                        return True
        return False

    # It has its file open for a short time only.
    wait_for(lambda: any(kill_at_work() or time.sleep(0.01) for _ in range(200)), "a file to be written")
    yield


def _flip_in_sql(rig, table, column):
    """In the newest segment of records that is in this table. Returns a test of whether that is still so."""

    def run(statement, *parameters):
        with closing(sqlite3.connect(rig.config.directory / "store.sqlite", timeout=60)) as store, store:
            store.create_function("flipped", 1, flipped)
            return store.execute(statement, parameters).fetchone()

    def flipped(value):
        spoilt[:] = value
        spoilt[len(value) // 2] ^= 1 << rig.random.randrange(8)
        return spoilt

    newest = f"""SELECT max(number) FROM {table} WHERE number IN (SELECT segments.number
        FROM segments JOIN indices ON index_number = indices.number WHERE name GLOB 'records-*')"""
    spoilt = bytearray()
    run(f"UPDATE {table} SET {column} = flipped({column}) WHERE number = ({newest})")
    return lambda: spoilt and run(f"SELECT 1 FROM {table} WHERE {column} = ?", spoilt)


@fault("a bit flips in the description of a segment", "tables", "no servers")
def _(rig):
    is_spoilt = _flip_in_sql(rig, "segments", "about")
    wait_for(lambda: not is_spoilt(), "the tables to be rebuilt")
    yield


@fault("a bit flips in a block of records", "store", "no servers", loses=True)
def _(rig):
    def is_found():
        # Just after a seal there is no block.
        if not (store.damage() or any(is_spoilt() for is_spoilt in flips)):
            flips.append(_flip_in_sql(rig, "bodies", "body"))
        return store.damage()

    flips = []
    with closing(open_store(rig.config)) as store:
        wait_for(is_found, "the damage to be found")
    yield


@fault("a bit flips in a sealed file of records", "store", "no servers", loses=True)
def _(rig):
    def is_found():
        # The one that was chosen may have been merged away already.
        if not (store.damage() or any(path.exists() for path in chosen)):
            listed = store.segments("records-*")
            if files := [folder / each.file for each in listed.segments if each.file]:
                chosen.append(path := rig.random.choice(files))
                flip_a_bit(path, rig.random.randrange(path.stat().st_size))
        return store.damage()

    folder, chosen = rig.config.directory / "segments", []
    # Until a check comes to it, a question can read the wrong bit.
    with closing(open_store(rig.config)) as store, rig.witness.destroying(with_state=True):
        wait_for(is_found, "the damage to be found")
    yield


@fault("kill -9 the search server", "store", "servers")
def _(rig):
    _kill(rig.search)
    yield
    rig.search.start()


fault("cut connections to the search server", "store", "servers", "search")(_cut)
fault("stall connections to the search server", "store", "servers", "search")(_stall)


@fault("the search server answers 401", "store start", "servers", 401)
@fault("the search server answers 429", "store", "servers", 429)
def _(rig, status):
    with _answering(rig, status):
        yield


@fault("the search server answers 413", "store", "servers")
def _(rig):
    limit = rig.random.choice([0, 3000])
    with _answering(rig, 413, lambda request, body: "_bulk" in request.path and len(body) > limit):
        yield


@fault("the search server is away for over 20 redeliveries", "store bus index", "servers")
def _(rig):
    def deliveries(connection):
        with connection.channel() as channel:
            channel.auto_decode = False
            message = channel.basic_get(f"{rig.config.namespace}.{RECORDS.name}")
        return (message.headers or {}).get("x-delivery-count", 0) if message else 0

    with _answering(rig, 503), kombu.Connection(rig.broker.url) as connection:
        # An indexer holds its message through an outage, so others must drop it for it to be delivered again.
        wait_for(lambda: deliveries(connection) > 25, "a record to be delivered 25 times")
        rig.relays["broker"].cut(8)
        yield


@fault("the search server is at its shard cap", "store", "servers")
def _(rig):
    def cap(limit):
        rig.search.request("PUT", "/_cluster/settings", {"transient": {"cluster.max_shards_per_node": limit}})

    began = time.monotonic()
    cap(1)
    rig.pool.begin_month()
    rig.wait_for_log("shards open", began)
    yield
    cap(None)


@fault("the indices are blocked read-only", "store", "servers")
def _(rig):
    block = f"index.blocks.{rig.random.choice(['write', 'read_only', 'read_only_allow_delete'])}"
    began = time.monotonic()
    rig.search.request("PUT", f"/{rig.config.namespace}-*/_settings", {block: True})
    rig.wait_for_log("block", began)
    yield
    rig.search.request("PUT", f"/{rig.config.namespace}-*/_settings", {block: None})


@fault("another program locks the store", "store disk", "no servers")
def _(rig):
    with closing(sqlite3.connect(rig.config.directory / "store.sqlite", timeout=60)) as store:
        store.execute("BEGIN IMMEDIATE")
        wait_for(lambda: _waiting_records(rig) > 1, "records to pile up")
        yield


@fault("the records indices are deleted", "store disk", loses=True)
def _(rig):
    with closing(open_store(rig.config)) as store, rig.witness.destroying():
        for index in wait_for(lambda: store.indices("records-*"), "an index of records"):
            store.drop(index)
    yield


@fault("the store is deleted under the running consumers", "store disk", "no servers", loses=True)
def _(rig):
    began = time.monotonic()
    with rig.witness.destroying(with_state=True):
        if rig.random.random() < 0.5:
            shutil.rmtree(rig.config.directory / "segments", ignore_errors=True)
        (rig.config.directory / "store.sqlite").unlink()
    rig.wait_for_log("store.sqlite is gone", began)
    rig.pool.forget_visitors()
    # Whole live ads would come back only within the hour.
    rig.fleet.restart("produce")
    yield


@fault("the store is restored from an old backup", "store disk", "no servers", loses=True)
def _(rig):
    def copy(source, target):
        with (
            # The process that seals can outlive an indexer.
            FileLock(store / "store.sqlite.sealing", mode=0o600),
            closing(sqlite3.connect(source / "store.sqlite", timeout=60)) as one,
            closing(sqlite3.connect(target / "store.sqlite", timeout=60)) as other,
        ):
            with suppress(FileNotFoundError):
                shutil.copytree(
                    source / "segments", target / "segments", copy_function=add, dirs_exist_ok=True
                )
            one.backup(other)

    def add(source, target):
        """A file never changes, and a question may be reading it."""
        return Path(target).exists() or shutil.copy2(source, target)

    def restore():
        with rig.witness.destroying(with_state=True):
            copy(backup, store)

    store, backup, began = rig.config.directory, rig.directory / "backup", time.monotonic()
    shutil.rmtree(backup, ignore_errors=True)
    backup.mkdir()
    copy(store, backup)
    rig.wait_for_log(r"p/history/\S+: [1-9]\d* ads", began + 1)
    rig.fleet.restart(*_PIPELINE, meanwhile=restore)
    yield


@fault("the queues move to an empty store", "store", "servers", loses=True)
def _(rig):
    def move():
        with rig.witness.destroying(with_state=True):
            rig.search.clear(rig.config.namespace)
        wait_for(
            lambda: not any(_depth(rig, queue).consumers for queue in QUEUES), "the consumers to be gone"
        )
        rig.command("init", "--adopt-queues")

    rig.pool.forget_visitors()
    rig.fleet.restart(*_PIPELINE, meanwhile=move)
    yield


# The consumers and the producer


@fault("kill -9 the billing subscribers", "billing", "", 2)
@fault("kill -9 a billing subscriber", "billing", "", 1)
def _(rig, count):
    for process in rig.random.sample(rig.fleet.of("billing"), count):
        rig.fleet.kill(process)
    yield


@fault("kill -9 the active producer", "produce", "", "produce")
@fault("kill -9 the active summary consumer", "summary", "", "summary")
@fault("kill -9 the active host-map consumer", "hostmap", "", "hostmap")
@fault("kill -9 the active indexer", "index", "", "index")
def _(rig, role):
    rig.fleet.kill(rig.fleet.active(role))
    rig.fleet.wait_for_work(role)
    yield


@fault("kill -9 a query worker", "worker")
def _(rig):
    def kill_one():
        parent = str(rig.fleet.active("produce").pid)
        table = subprocess.run(["ps", "-o", "pid=", "--ppid", parent], capture_output=True, text=True).stdout
        for pid in table.split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)

    # The death of an idle one goes unnoticed, so it goes on until one dies in the midst of a call.
    rig.wait_for_log("the worker died: signal 9", time.monotonic(), meanwhile=kill_one)
    yield


def _spoil_checkpoints(rig, spoil, until_logged):
    """Another fault may hand the pool to the standby meanwhile. No file that was made afresh is spoiled."""
    sound = {}

    def attempt():
        path = rig.checkpoint_store(rig.fleet.active("produce"))
        with suppress(sqlite3.DatabaseError, FileNotFoundError), path.open("r+b") as file:
            inode = os.fstat(file.fileno()).st_ino
            if sound.setdefault(path, inode) == inode:
                spoil(path, file)

    rig.wait_for_log(until_logged, time.monotonic(), meanwhile=attempt)


@fault("delete the checkpoint store", "checkpoints disk")
def _(rig):
    _spoil_checkpoints(rig, lambda path, _: path.unlink(), "producer.sqlite is gone")
    yield


@fault("damage the checkpoint store", "checkpoints disk")
def _(rig):
    def damage(path, file):
        # Pages that are still in the write-ahead log would hide the damage.
        _sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
        # So would a write just now. The next try undoes that, for which it needs a sound first page.
        file.seek(page := 4096)
        file.write(rig.random.randbytes(max(0, path.stat().st_size - page)))

    _spoil_checkpoints(rig, damage, "producer.sqlite is damaged")
    yield


@fault("the clock steps back", "collector")
def _(rig):
    began = time.monotonic()
    rig.set_clock(-rig.random.choice([30, 3600]))
    rig.wait_for_log("the clock stepped back", began)
    rig.fleet.wait_for_work("produce")
    rig.pause()
    yield
    rig.set_clock(0)


@fault("the disk under the data directory is full", "disk bus", "own disk")
def _(rig):
    filler = rig.disk / "filler"

    def fill():
        # A write-ahead log that has grown before has room of its own.
        for path in rig.disk.rglob("*.sqlite"):
            with suppress(sqlite3.OperationalError):
                _sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
        with suppress(OSError), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))

    rig.wait_for_log("disk is full|No space left|disk I/O error", time.monotonic(), meanwhile=fill)
    rig.pause()
    yield
    filler.unlink()


# The bus


@fault("kill -9 the broker", "bus", "servers")
def _(rig):
    _kill(rig.broker)
    yield
    rig.broker.start()


@fault("SIGSTOP the broker", "bus", "servers")
def _(rig):
    with _frozen(rig.broker):
        rig.pause()
        yield


fault("cut connections to the broker", "bus", "servers", "broker")(_cut)
fault("stall connections to the broker", "bus", "servers", "broker")(_stall)


@fault("the broker has a memory alarm", "bus", "servers")
def _(rig):
    rig.broker.control("set_vm_memory_high_watermark", 0)
    wait_for(lambda: "blocked" in rig.broker.control("list_connections", "state"), "a blocked publisher")
    rig.pause()
    yield
    rig.broker.control("set_vm_memory_high_watermark", 0.6)


@fault("the records queue is full", "bus index")
def _(rig):
    def limit(size):
        if rig.servers:
            policy = ["--apply-to", "queues", "size", RECORDS.name, f'{{"max-length-bytes": {size}}}']
            rig.broker.control("set_policy", *policy)
        else:
            statement = "UPDATE queues SET max_bytes = ? WHERE name = ?"
            _sql(rig.config.directory / "bus.sqlite", statement, size, RECORDS.name)

    for process in rig.fleet.of("index"):
        rig.fleet.kill(process)
    began = time.monotonic()
    limit(1)
    rig.wait_for_log("queue.* is full", began)
    yield
    limit(RECORDS.max_bytes)


@fault("the records queue is deleted", "bus index", "", delete_queue, loses=True)
@fault("the records queue is purged", "bus index", "", purge_queue, loses=True)
def _(rig, empty):
    for process in rig.fleet.of("index"):
        rig.fleet.kill(process)
    wait_for(lambda: _waiting_records(rig) > 1, "records to pile up")
    # A broker purges only what it has taken back from the dead indexers.
    wait_for(lambda: empty(rig.config, RECORDS) > 1, "records to be lost")
    yield


@fault("records reach no queue, as behind a shovel", "bus index", "no servers", loses=True)
def _(rig):
    def bind(patterns):
        _sql(
            rig.config.directory / "bus.sqlite",
            "UPDATE queues SET bindings = ? WHERE name = ?",
            patterns,
            RECORDS.name,
        )

    began = time.monotonic()
    bind("")
    rig.wait_for_log(r"p/history/\S+: [1-9]\d* ads", began + 1)
    yield
    bind(" ".join(RECORDS.bindings))


# The daemons


@fault("kill -9 the schedd", "schedd")
def _(rig):
    rig.pool.away.add("schedd")
    _kill(rig.pool.schedd)
    yield
    (rig.pool.schedd.spool / ".schedd_address").unlink()
    rig.pool.schedd.start()
    rig.pool.away.remove("schedd")


@fault("kill -9 the collector", "collector")
def _(rig):
    rig.pool.away.add("collector")
    _kill(rig.pool.collector)
    yield
    rig.pool.collector.start()
    rig.pool.refill()
    rig.pool.away.remove("collector")


@fault("SIGSTOP the collector", "collector", "", "collector")
@fault("SIGSTOP the schedd", "schedd", "", "schedd")
def _(rig, daemon):
    rig.pool.away.add(daemon)
    with _frozen(getattr(rig.pool, daemon)):
        time.sleep(5)
        yield
    rig.pool.away.remove(daemon)


fault("cut connections to the collector", "collector bus", "", "collector")(_cut)
fault("stall connections to the collector", "collector bus", "", "collector")(_stall)
