"""What several test modules share."""

import compileall
import gzip
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from contextlib import closing, contextmanager
from itertools import takewhile, zip_longest
from pathlib import Path
from xml.sax.saxutils import escape

import kombu
import pytest

from condorbus.common.classad.raw import expression_text, is_expression
from condorbus.common.config.settings import Config
from condorbus.common.messages.message import Message
from condorbus.common.system.compression import zstd
from condorbus.consumers.index.indexer import Indexer
from condorbus.consumers.store import open_store
from condorbus.consumers.store.local import duck

from . import forked
from .servers.install import HOME
from .servers.server import require, wait_for

ROOT = Path(__file__).parents[1]
EPOCH = 1767225600  # the start of 2026
DATA = ROOT / "tests/data"
CORPUS = Path(os.environ.get("CONDORBUS_TEST_CORPUS") or ROOT.parent / "shared/corpus")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other accounts")


def compile_source():
    """As an installation does. With PYTHONDONTWRITEBYTECODE each process would do it anew."""
    for package in ("cli", "common", "consumers", "producers"):
        compileall.compile_dir(ROOT / package, quiet=1)


def corpus(name):
    """The text of a file of real ads, which the project does not ship."""
    if not (CORPUS / f"{name}.gz").exists():
        pytest.skip(f"the corpus file {name}.gz is not here; CONDORBUS_TEST_CORPUS names its folder")
    return gzip.decompress((CORPUS / f"{name}.gz").read_bytes()).decode()


def slot(name, **attributes):
    basics = {"MyType": "Machine", "State": "Unclaimed", "Activity": "Idle", "Cpus": 1, "Memory": 2048}
    return {"Name": name, "Machine": name.rpartition("@")[2]} | basics | attributes


def schedd(name, collector_host=None, **attributes):
    ad = {"MyType": "Scheduler", "Name": name, "Machine": name.rpartition("@")[2]} | attributes
    return ad if collector_host is None else ad | {"CollectorHost": collector_host}


def message(ads, kind="slot", at=None, **fields):
    """A whole snapshot in one batch, unless the fields say otherwise."""
    at = time.time() if at is None else at
    basics = {"stream": "snapshot", "pool": "p", "snapshot_id": f"at{at}", "batches": 1}
    keys = [ad.get("Name") or ad.get("GlobalJobId") for ad in ads]
    return Message(kind=kind, observed_at=at, ads=ads, **(basics | {"keys": keys} | fields))


def job(number, schedd="ap", **attributes):
    """A job that ran for an hour on two cores and succeeded. Each ends a minute after the one before."""
    ended = EPOCH + number * 60
    ad = {
        "MyType": "Job",
        "GlobalJobId": f"{schedd}#{number // 10}.{number % 10}#{EPOCH - 7200}",
        "ClusterId": number // 10,
        "ProcId": number % 10,
        "Owner": f"user{number % 3}",
        "JobUniverse": 5,
        "JobStatus": 4,
        "ExitCode": 0,
        "QDate": EPOCH - 7200,
        "EnteredCurrentStatus": ended,
        "CompletionDate": ended,
        "RequestCpus": 2,
        "RemoteWallClockTime": 3600.0,
        "CommittedTime": 3600,
    }
    return {name: value for name, value in (ad | attributes).items() if value is not None}


def append_history(path, jobs):
    """Writes records as a schedd does."""
    with path.open("ab", buffering=0) as file:
        offset = file.tell()
        for ad in jobs:
            record = "".join(f"{name} = {json.dumps(value)}\n" for name, value in ad.items())
            record += f"*** Offset = {offset} ClusterId = {ad['ClusterId']} ProcId = {ad['ProcId']}"
            record += f' Owner = "{ad["Owner"]}" CompletionDate = {ad.get("CompletionDate", 0)}\n'
            offset += file.write(record.encode())
    path.chmod(0o666)


def xml(value):
    """As `-xml` writes a raw ad."""
    if isinstance(value, dict):
        return "<c>" + "".join(f'<a n="{name}">{xml(item)}</a>' for name, item in value.items()) + "</c>"
    if isinstance(value, list):
        return "<l>" + "".join(map(xml, value)) + "</l>"
    if isinstance(value, bool):
        return f'<b v="{"ft"[value]}"/>'
    if is_expression(value):
        return f"<e>{escape(expression_text(value))}</e>"
    if isinstance(value, str):
        return "<s>" + escape(value.replace("\\", "\\\\")) + "</s>"
    return f"<i>{value}</i>" if isinstance(value, int) else f"<r>{value}</r>"


def delete_queue(config, queue):
    """As an administrator would. Returns how many messages went with it."""
    if config.broker:
        with kombu.Connection(config.broker) as connection:
            return connection.channel().queue_delete(f"{config.namespace}.{queue.name}")
    with closing(sqlite3.connect(config.directory / "bus.sqlite", timeout=60)) as database, database:
        database.execute("BEGIN IMMEDIATE")
        [(count,)] = database.execute("SELECT count(*) FROM messages WHERE queue = ?", [queue.name])
        database.execute("DELETE FROM queues WHERE name = ?", [queue.name])
    return count


def logged(bus, log, start=None):
    """The records in a log, from an offset on."""
    log = bus.log(log)
    last, found = log.last(), []
    with closing(log.read(log.first().offset if start is None else start)) as reader:
        while not found or found[-1].offset < last.offset:
            found.append(wait_for(lambda: reader.get() or bus.wait(0.1) or reader.get(), "an entry"))
    return [each for each in found if each.envelope.routing_key]


def delete_log(config, log):
    if config.broker:
        delete_queue(config, log)
        return
    with closing(sqlite3.connect(config.directory / "bus.sqlite", timeout=60)) as database, database:
        database.execute("DELETE FROM logs WHERE name = ?", [log.name])


def purge_queue(config, queue):
    """Returns how many messages it had."""
    if config.broker:
        with kombu.Connection(config.broker) as connection:
            return connection.channel().queue_purge(f"{config.namespace}.{queue.name}")
    with closing(sqlite3.connect(config.directory / "bus.sqlite", timeout=60)) as database, database:
        return database.execute("DELETE FROM messages WHERE queue = ?", [queue.name]).rowcount


def unpacked_blocks(config):
    """All the text that the embedded store holds, in use or not."""
    if not (path := config.directory / "store.sqlite").exists():
        return []
    with closing(sqlite3.connect(path)) as database:
        blocks = [zstd.decompress(body) for (body,) in database.execute("SELECT body FROM bodies")]
    files = config.directory.glob("segments/*.parquet")
    return blocks + [repr(list(duck.rows(f"FROM '{each}'"))).encode() for each in files]


def flip_a_bit(path, at):
    """As a disk would: the file keeps its time."""
    before = path.stat()
    with path.open("r+b", buffering=0) as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, at)[0] ^ 16]), at)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


class Outbox:
    """Takes the place of a publisher where a test wants to see what a handler says."""

    def __init__(self):
        self.sent = []

    def publish_rows(self, header, rows):
        self.sent.append((str(header.topic), dict(rows)))

    def publish_events(self, pool, kind, rows, *_):
        self.sent.append((f"event.{pool}.{kind}", dict(rows)))

    def add_queue(self, queue):
        pass


def index(config, *messages):
    with closing(open_store(config)) as store:
        indexer = Indexer(config, store, Outbox())
        indexer.take_over()
        for each in messages:
            indexer.handle(each)
        store.refresh()


class Cli:
    """Runs `condorbus` as a user would, in one namespace."""

    def __init__(self, config, directory):
        self.config = config
        self.directory = directory
        self.environment = os.environ | {
            f"CONDORBUS_{name.upper()}": getattr(config, name)
            for name in ("namespace", "data_dir", "broker", "search", "origin")
        }
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()

    def __call__(self, *arguments, expect=0, input=""):
        words = list(map(str, arguments))
        if "PYTHONPATH" in self.environment:
            # Only a new interpreter heeds it.
            command = [sys.executable, "-m", "condorbus.cli", *words]
            where = {"env": self.environment, "cwd": self.directory}
            done = subprocess.run(command, **where, input=input, capture_output=True, text=True, timeout=400)
        else:
            done = forked.run(words, self.environment, self.directory, input)
        assert "Traceback" not in done.stderr, done.stderr
        assert expect in (None, done.returncode), done.stdout + done.stderr
        return done

    def start(self, *arguments, out=None):
        """In the background. The process has `out` and `err`, the files that it writes to."""
        err = self.directory / f"{uuid.uuid4().hex}.err"
        out = out or err.with_suffix(".out")
        with out.open("w") as stdout, err.open("w") as stderr:
            command = [sys.executable, "-m", "condorbus.cli", *map(str, arguments)]
            process = subprocess.Popen(
                command, env=self.environment, cwd=self.directory, stdout=stdout, stderr=stderr
            )
        process.out, process.err = out, err
        self._started.append(process)
        return process

    def tail(self, pattern):
        """Returns a function that gives the messages so far."""
        process = self.start("tail", pattern)
        wait_for(lambda: "Listening" in process.err.read_text(), "tail to listen")
        return lambda: [json.loads(line) for line in process.out.read_text().split("\n")[:-1]]

    def write_config(self, text):
        path = self.directory / f"{self.config.namespace}.toml"
        path.write_text(text)
        self.environment["CONDORBUS_CONFIG"] = str(path)

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def ads(self, kind, *arguments):
        return [json.loads(line) for line in self("query", kind, *arguments).stdout.split("\n")[:-1]]

    def keys(self, kind, *arguments):
        return [ad["key"] for ad in self.ads(kind, "--columns", "key", *arguments)]

    def summary(self, kind, pool=None):
        """Rows by dimension and key."""
        rows = self.json("summary")
        return {
            (row["by"], row["key"]): row
            for row in rows
            if row["kind"] == kind and pool in (None, row["pool"])
        }


@contextmanager
def acting_as(uid):
    """For files and new sockets. Other accounts may not be able to start this Python."""
    os.setegid(uid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


@contextmanager
def public_cli():
    """Its data directory is missing, in a folder that other accounts can reach, as a test's usual one is not."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        with Cli(Config(data_dir=f"{name}/data", origin="test"), Path(name)) as cli:
            yield cli


def http_get(url, **more):
    """The status and text of the answer, or (0, "") if there is none."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, **more), timeout=100) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def promtool(*arguments, text=None):
    require("monitors")
    command = [HOME / "monitors/usr/bin/promtool", *map(str, arguments)]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def samples(text):
    """The values of metrics by name and labels, if Prometheus' own checker finds no fault in them."""
    promtool("check", "metrics", text=text)
    return dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))


def table_rows(text):
    """Those of the first aligned table, by heading. A cell may have single spaces."""
    lines = text.splitlines()
    rule = next(at for at, line in enumerate(lines) if set(line) == {"-"})
    body = [lines[rule - 1], *takewhile(lambda line: set(line) - {"-"}, lines[rule + 1 :])]
    filled = "".join("x" if "".join(each).strip() else " " for each in zip_longest(*body, fillvalue=" "))
    headings, *rows = (
        [line[slice(*each.span())].strip() for each in re.finditer("x( ?x)*", filled)] for line in body
    )
    return [dict(zip(headings, row, strict=True)) for row in rows]
