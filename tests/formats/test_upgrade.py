"""The last release runs on a real pool, and is upgraded by the changelog's steps."""

import re
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from tests.reference import parse
from tests.servers.condor import Condor
from tests.servers.kibana import Kibana
from tests.servers.server import wait_for
from tests.support import ROOT, Cli
from tests.test_guides import blocks

from .release import unpack

pytestmark = pytest.mark.xdist_group("upgrade")
STEPS = (ROOT / "CHANGELOG.md").read_text().partition("### Upgrading from 0.1.0")[2].partition("###")[0]
QUICK = "executable = /bin/true\ntransfer_executable = false\nrequest_memory = 64\nqueue 3"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def pool():
    with Condor("COLLECTOR NEGOTIATOR SCHEDD STARTD") as pool:
        pool.submit(f"hold = true\n{QUICK}")
        yield pool


@contextmanager
def released(cli, release):
    cli.environment["PYTHONPATH"] = str(release.parent)
    yield
    del cli.environment["PYTHONPATH"]


def finish_jobs(pool):
    """Returns the keys of all that have finished so far."""
    cluster = pool.submit(QUICK)
    wait_for(lambda: len(pool.tool("condor_history", cluster, "-af", "ProcId").split()) == 3, "the jobs")
    lines = pool.tool("condor_history", "-af", "GlobalJobId", "CompletionDate").splitlines()
    return sorted(line.replace(" ", "#") for line in lines)


def billed(cli, release):
    """Runs the billing program of the release's manual until nothing waits for it."""
    program = blocks(release / "docs/subscribing.md", "python")[1].replace(
        '"billing"', '"billing", timeout=3'
    )
    start = "from condorbus.consumers import subscribe\ndef bill(keys, ads): print(*keys)\n"
    command = [sys.executable, "-c", start + program]
    done = subprocess.run(command, env=cli.environment, cwd=cli.directory, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def drain(cli):
    for role in ("index", "hostmap", "summary"):
        cli("consume", role, "--drain")


def test_nothing_is_lost_or_doubled(each_cli, release, pool):
    cli = each_cli
    cli.write_config(f"pools.p.collectors = ['{pool.address}']")
    with released(cli, release):
        assert "why" in cli("why", expect=2).stderr
        assert billed(cli, release) == []
        stored = finish_jobs(pool)
        # No later read can vouch for the second of a history's oldest record, so this poll must come after it.
        time.sleep(1)
        cli("run", "--once")
        bills = billed(cli, release)
        finish_jobs(pool)
        cli("produce", "--once")
        assert sorted(cli.keys("history")) == sorted(bills) == stored
        hosts = cli.json("hostmap", "show")

    adopt, *later = (each.split() for each in re.findall(r"`condorbus ([a-z -]+)`", STEPS))
    cli(*adopt)
    drain(cli)
    assert len(cli.keys("history")) == len(stored) + 3
    finished = finish_jobs(pool)
    cli("run", "--once")
    assert [row["complete"] for row in cli.json("usage")] == [True], cli("usage").stderr
    assert [words[0] for words in later] == ["rewrite", "verify", "kibana"]
    with Kibana() as kibana:
        for words in later:
            cli(*words, *(["--url", f"http://127.0.0.1:{kibana.server_port}"] * (words[0] == "kibana")))
    cli("run", "--once")

    assert sorted(cli.keys("history")) == finished
    assert sorted(bills + billed(cli, release)) == finished
    [total] = cli.json("summary", "--history", "--by", "total")
    assert (total["jobs"], total["uncounted"], total["complete"]) == (len(finished), 0, True)
    assert cli.summary("jobs")["total", "total"]["held"] == len(cli.keys("job")) == 3
    assert cli.json("hostmap", "show") == hosts
    assert cli.json("dead-letters", "list") == cli.json("status")["gaps"] == []


def test_the_commands_of_its_manual_end_as_they_did(cli, release, pool, tmp_path):
    finish_jobs(pool)
    pages = [release / "README.md", *sorted(release.glob("docs/*.md"))]
    text = "".join(block for page in pages for block in blocks(page, "sh")).replace("\\\n", " ")
    lines = [re.sub(r" > [\w.]+", "", line) for line in re.findall(r"^condorbus .*", text, re.MULTILINE)]
    for line in lines:
        parse(line)
    is_service = re.compile(r"://|--listen|serve|run (?!--once)").search
    lines = [re.sub(r"CM1,CM2|CM1?", pool.address, line) for line in lines if not is_service(line)]
    assert len(lines) > 25

    def ends(cli):
        cli.write_config(f"pools.osg.collectors = ['{pool.address}']")
        for line in lines:
            words = shlex.split(line.replace("--wait 60", "--wait 1"), comments=True)[1:]
            process = cli.start(*words)
            code, first = process.wait(), process.out.read_text().partition("\n")[0]
            yield (
                line,
                code,
                first if "csv" in words or (words[0] == "slots" and "table" not in words) else "",
            )

    (tmp_path / "old").mkdir()
    with Cli(cli.config, tmp_path / "old") as old, released(old, release):
        old.environment["CONDORBUS_DATA_DIR"] = str(old.directory / "data")
        then = list(ends(old))
    assert list(ends(cli)) == then


@pytest.mark.parametrize(
    ("program", "queue", "words"),
    [
        ("README.md", "my-service", "slots are unclaimed"),
        ("examples/held_jobs.py", "held-jobs", "3 jobs of 'nobody' are held"),
        ("examples/plain_client.py", "plain-client", "cores claimed"),
    ],
)
def test_the_programs_of_its_manual_still_work(make_cli, rabbitmq, release, pool, program, queue, words):
    cli, path = make_cli("rabbitmq"), release / program
    cli("init")
    code = blocks(path, "python")[0] if path.suffix == ".md" else path.read_text()
    where = {"env": cli.environment, "cwd": cli.directory, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-u", "-c", code], **where) as process:
        try:
            bound = f"{cli.config.namespace}.sub.{queue}"
            wait_for(lambda: bound in rabbitmq.control("list_consumers").split(), "the program to listen")
            cli("run", "--once", "--pool", f"p={pool.address}")
            assert words in process.stdout.readline()
        finally:
            process.kill()
