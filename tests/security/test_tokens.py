"""A pool that requires an IDTOKEN for reading, beside one that does not."""

import json
import os
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from condorbus.common.ads.kinds import KINDS
from condorbus.common.errors import AccessDeniedError, UnavailableError
from condorbus.producers.htcondor.interface import Selection
from condorbus.producers.htcondor.workers import Workers
from condorbus.producers.sources.connect import connect
from tests.servers.condor import TOOLS, TokenCondor
from tests.servers.server import wait_for
from tests.support import ROOT, append_history, job

HELD = "executable = /bin/true\nhold = true\nqueue {}\n"


@pytest.fixture(scope="module")
def pools(closed_pool, signing_key):
    """The open pool would understand the token, and turns away whoever shows it. So any leak fails a poll."""
    settings = {
        "SEC_READ_AUTHENTICATION_METHODS": "IDTOKENS, ANONYMOUS",
        "SEC_READ_AUTHENTICATION": "PREFERRED",
        "DENY_READ": f"reader@{TokenCondor.DOMAIN}/*",
        "SCHEDD_NAME": "open@",
    }
    with TokenCondor(signing_key, **settings) as open_pool:
        for name, pool, count in (("closed", closed_pool, 3), ("open", open_pool, 2)):
            pool.submit(HELD.format(count))
            append_history(pool.spool / "history", (job(n, name) for n in range(count * 10)))
        yield closed_pool, open_pool


@pytest.fixture(scope="module")
def token(closed_pool):
    return closed_pool.token()


def results(done):
    rows = (line.split("\t") for line in done.stdout.splitlines()[1:])
    return {(pool, kind): (int(ads), result) for pool, kind, ads, result in rows if kind in KINDS}


def configure(cli, pools, reader, closed="", open_=""):
    cli.environment["PATH"] = str(TOOLS)
    cli.write_config(f"""
        kinds = ["schedd", "job", "history"]
        # So few that the pools take turns in them.
        workers = 2
        htcondor.SEC_CLIENT_AUTHENTICATION_METHODS = "IDTOKENS, ANONYMOUS"
        ads.history.reader = "{reader}"
        [pools.closed]
        collectors = ["{pools[0].address}"]
        {closed}
        [pools.open]
        collectors = ["{pools[1].address}"]
        {open_}
    """)


CLOSED = {("closed", "schedd"): (1, "ok"), ("closed", "job"): (3, "ok"), ("closed", "history"): (30, "ok")}
OPEN = {("open", "schedd"): (1, "ok"), ("open", "job"): (2, "ok"), ("open", "history"): (20, "ok")}


@pytest.mark.parametrize(
    ("reader", "place"),
    [
        ("bindings", "file"),
        ("condor_history", "variable"),
        ("bindings", "config"),
        ("condor_history", "directory"),
    ],
)
def test_both_pools_are_read_and_the_token_goes_to_its_own_only(cli, pools, token, tmp_path, reader, place):
    (tmp_path / "tokens").mkdir()
    (tmp_path / "tokens/t").write_text(f"# for reading\n{token}\n")
    # HTCondor itself passes over a file that others may read, as a mounted secret often is.
    (tmp_path / "tokens/t").chmod(0o600 if place == "directory" else 0o644)
    lines = {
        "file": "token_file = 'tokens/t'",
        "config": f"token = '{token}'",
        "directory": f"htcondor.SEC_TOKEN_DIRECTORY = '{tmp_path}/tokens'",
    }
    configure(cli, pools, reader, lines.get(place, ""))
    if place == "variable":
        cli.environment["CONDORBUS_POOL_CLOSED_TOKEN"] = token
    done = cli("run", "--once", "--verbose")
    assert results(done) == CLOSED | OPEN
    status = cli.json("status")
    readers = [s["reader"] for pool in status["pools"] for s in pool["sources"] if s["ad_kind"] == "history"]
    assert readers == [reader, reader]
    assert len(cli.keys("history")) == 50
    kept = b"".join(path.read_bytes() for path in cli.config.directory.iterdir() if path.is_file())
    assert token.rpartition(".")[2] not in f"{done.stdout}{done.stderr}{status}{kept}"


def test_the_open_pool_would_notice_the_token_and_the_closed_one_needs_it(cli, pools, token):
    configure(cli, pools, "bindings", open_=f"token = '{token}'")
    done = cli("run", "--once", "--kinds", "schedd", expect=1)
    assert results(done) == {("closed", "schedd"): (0, "failed"), ("open", "schedd"): (0, "failed")}


@pytest.mark.parametrize("reader", ["bindings", "condor_history"])
def test_without_the_token_the_schedd_tells_nothing_either_and_the_open_pool_goes_on(
    cli, pools, token, reader
):
    # A first run learns where the schedd is.
    configure(cli, pools, reader, f"token = '{token}'")
    cli("run", "--once", "--kinds", "job")
    configure(cli, pools, reader)
    done = cli("run", "--once", "--since", "2020-01-01", expect=1)
    assert results(done) == dict.fromkeys(CLOSED, (0, "failed")) | OPEN
    assert "check the token" in done.stderr


def jobs_by_schedd(cli):
    return Counter((ad["pool"], ad["scope"]) for ad in cli.ads("job"))


def listing_of(pool):
    """What another collector needs to list the pool's schedd."""
    [ad] = json.loads(pool.tool("condor_status", "-schedd", "-json"))
    return {name: ad[name] for name in ("MyType", "Name", "Machine", "MyAddress", "CondorVersion")}


@pytest.mark.parametrize("reader", ["bindings", "condor_history"])
def test_a_schedd_that_only_names_a_pool_as_its_home_does_not_get_its_token(
    cli, pools, token, condor, reader
):
    other = condor()
    other.advertise(listing_of(pools[1]) | {"CollectorHost": pools[0].address})
    configure(cli, (pools[0], other), reader, f"token = '{token}'")
    assert "closed\thistory\t50\tok" in cli("run", "--once").stdout
    assert jobs_by_schedd(cli)["closed", "open@"] == 2


def test_condor_history_looks_a_name_up_in_the_pool_that_listed_it(cli, pools, token, condor):
    other = condor()
    other.advertise(listing_of(pools[1]) | {"CollectorHost": pools[0].address})
    for pool in pools:
        append_history(pool.spool / "epoch_history", [])
    configure(cli, (pools[0], other), "auto", f"token = '{token}'\nads.epoch.reader = 'condor_history'")
    done = cli("run", "--once", "--kinds", "epoch", "--since", "2020-01-01")
    assert results(done) == {("closed", "epoch"): (0, "ok")}


@pytest.mark.parametrize("is_same", [False, True], ids=["another address", "the same address"])
def test_a_fresher_listing_elsewhere_gets_the_token_only_at_the_home_pools_address(
    cli, pools, token, condor, is_same
):
    own, foreign = (listing_of(pool) for pool in pools)
    home, other = condor(), condor()
    named = {"Name": "ap@", "CollectorHost": home.address}
    home.advertise(own | named)
    other.advertise((own if is_same else foreign) | named)
    configure(cli, (home, other), "bindings", f"token = '{token}'")
    cli("run", "--once", "--kinds", "job")
    assert jobs_by_schedd(cli) == {("closed", "ap@"): 3}

    # The home pool fell silent ten minutes ago, and its listing is as 0.1.0 stored it.
    home.stop()
    with closing(sqlite3.connect(cli.config.directory / "producer.sqlite")) as database, database:
        database.execute(
            "UPDATE state SET value = json_set(json_remove(value, ?), ?, ?) WHERE key = ?",
            ['$."ap@".pool', '$."ap@".seen_at', time.time() - 600, "roster#closed#schedd"],
        )
    done = cli("run", "--once", "--kinds", "job", expect=1)
    assert results(done) == {("closed", "job"): (3 if is_same else 2, "ok")}


def test_a_file_that_is_no_token_is_refused_at_the_start(cli, pools, tmp_path):
    configure(cli, pools, "auto", "token_file = 't'")
    assert "pool closed: cannot read the token from" in cli("run", expect=2).stderr
    (tmp_path / "t").write_text("hunter2")
    [line] = cli("run", expect=2).stderr.splitlines()
    assert "is not an IDTOKEN" in line
    assert "hunter2" not in line


def test_a_pool_that_only_checks_names_gets_the_token_when_the_client_insists(cli, signing_key):
    settings = {"SEC_READ_AUTHENTICATION": "OPTIONAL", "DENY_READ": "unauthenticated@*/*"}
    with TokenCondor(signing_key, **settings) as pool:
        cli.environment["CONDORBUS_POOL_P_TOKEN"] = pool.token()
        run = ("run", "--once", "--kinds", "schedd", "--pool", f"p={pool.address}")
        assert "check the token" in cli(*run, expect=1).stderr
        cli.write_config("pools.p.htcondor.SEC_CLIENT_AUTHENTICATION = 'REQUIRED'")
        assert results(cli(*run)) == {("p", "schedd"): (1, "ok")}


def count_schedds(host):
    yield len(connect().ads(host, KINDS["schedd"], Selection(), ("Name",)))


def token_directory():
    yield os.environ["_CONDOR_SEC_TOKEN_DIRECTORY"]


def test_a_renewed_token_is_picked_up_and_leaves_no_copy(closed_pool, token, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    file = tmp_path / "t"
    with closing(Workers(2)) as workers:

        def ask():
            try:
                return list(workers.stream({"token_file": str(file)}, 60, count_schedds, closed_pool.address))
            except UnavailableError as error:
                return error

        file.write_text(closed_pool.token("reader", "-lifetime", 1))
        wait_for(lambda: isinstance(ask(), AccessDeniedError), "the token to expire")
        assert "the token expired at 20" in str(ask())
        file.write_text(token.rpartition(".")[0] + "." + "A" * 43)
        assert "check the token" in str(ask())
        file.write_text(token)
        assert ask() == [1]
        [directory] = map(Path, workers.stream({"token_file": str(file)}, 60, token_directory))
        assert directory.stat().st_mode & 0o077 == 0
        assert [path.is_symlink() for path in directory.iterdir()] == [True]
    assert not directory.exists()
