"""Faults of the embedded store and of a search server."""

import os
import shutil
import signal
import sqlite3
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import kombu
from filelock import FileLock

from condorbus.common.messages.topics import QUEUES, RECORDS
from condorbus.consumers.store import open_store
from tests.servers.server import wait_for
from tests.support import flip_a_bit

from .fault import Faults
from .means import cut, depth, kill, stall, waiting_records

FAULTS = Faults()
fault = FAULTS.add
_PIPELINE = ("produce", "index", "hostmap", "summary")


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
    kill(rig.search)
    yield
    rig.search.start()


fault("cut connections to the search server", "store", "servers", "search")(cut)
fault("stall connections to the search server", "store", "servers", "search")(stall)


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
        wait_for(lambda: waiting_records(rig) > 1, "records to pile up")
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
        wait_for(lambda: not any(depth(rig, queue).consumers for queue in QUEUES), "the consumers to be gone")
        rig.command("init", "--adopt-queues")

    rig.pool.forget_visitors()
    rig.fleet.restart(*_PIPELINE, meanwhile=move)
    yield
