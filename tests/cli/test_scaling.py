"""Several producers and indexers share the work, and the result stays exact."""

from collections import Counter

import pytest

from condorbus.common.config.shards import Shard
from tests.servers.server import wait_for
from tests.support import append_history, job

SCHEDDS = {"a@x": 1, "b@x": 2, "c@x": 3, "d@x": 4}


def test_a_name_keeps_its_shard_and_names_spread_evenly():
    assert [Shard(1, 2).has(name) for name in ("a@x", "A@X", "b@x", "c@x", "d@x")] == [
        True,
        True,
        False,
        False,
        True,
    ]
    names = [f"ap{number}.example.org" for number in range(1000)]
    shares = [[name for name in names if Shard(number, 4).has(name)] for number in range(4)]
    assert sorted(name for share in shares for name in share) == sorted(names)
    assert min(map(len, shares)) > 200


@pytest.mark.parametrize("shard", ["2/2", "1", "0/0", "-1/2", "a/b"])
def test_a_shard_that_cannot_be_is_refused(cli, shard):
    assert "is not K/N" in cli("produce", "--pool", "p=127.0.0.1:9", "--shard", shard, expect=2).stderr


def test_shards_read_each_schedd_once_and_the_summary_covers_all(each_cli, condor, tmp_path):
    cli, pool = each_cli, condor()
    for name, count in SCHEDDS.items():
        schedd = condor("SCHEDD", SCHEDD_NAME=name, COLLECTOR_HOST=pool.address)
        wait_for(lambda name=name: pool.query("Schedd", f'Name == "{name}"'), "the schedd's ad")
        schedd.submit(f"executable = /bin/true\nhold = true\nqueue {count}")
        append_history(schedd.spool / "history", [job(number, name) for number in range(10 * count)])
    options = ("--pool", f"p={pool.address}", "--kinds", "schedd,job,history", "--interval", "30d")
    for role in ("index", "summary"):
        cli.start("consume", role)
    for number in range(2):
        cli.start("produce", *options, "--shard", f"{number}/2", "--origin", f"shard{number}")

    def polls():
        events = cli.ads("events", "--where", "kind=poll", "--where", "ad_kind!=discovery")
        found = Counter((each["ad_kind"], each["scope"], each["origin"]) for each in events)
        return len(found) >= 9 and found

    found = wait_for(polls, "the polls")
    assert found.keys() == {
        ("schedd", "", "shard0"),
        *(
            (kind, name, f"shard{int(Shard(1, 2).has(name))}")
            for kind in ("job", "history")
            for name in SCHEDDS
        ),
    }
    # Jobs may have left before the first poll of a queue, so its history is read once more.
    assert all(count <= 1 + (kind == "history") for (kind, _, _), count in found.items())
    wait_for(lambda: len(cli.keys("history")) == 100, "the records")
    total = wait_for(lambda: cli.summary("jobs").get(("total", "total")), "the summary")
    assert (total["held"], total["complete"]) == (10, True)
    assert len(cli.keys("job")) == 10


def test_indexers_that_share_the_records_store_each_once_with_one_type_for_a_field(make_cli, tmp_path):
    cli = make_cli("rabbitmq", "search")
    ads = [
        job(n, Padding="x" * 3000, **{f"Custom{n % 7}": n if n % 2000 < 1000 else "text"})
        for n in range(9000)
    ]
    append_history(tmp_path / "history", ads)
    cli.write_config(f"kinds = ['history']\npools.p.ads.history.files.ap = '{tmp_path}/history'")
    indexers = [cli.start("--verbose", "consume", "index") for _ in range(3)]
    wait_for(lambda: all("is running" in each.err.read_text() for each in indexers), "the indexers")
    cli("produce", "--once")
    stored = wait_for(lambda: len(found := cli.ads("history")) >= 9000 and found, "the records")
    assert sorted(each["GlobalJobId"] for each in stored) == sorted(ad["GlobalJobId"] for ad in ads)
    assert all(any(name.startswith("Custom") for name in each) for each in stored)
    assert all("taking over the queue v1.records" in each.err.read_text() for each in indexers)
    assert cli.json("dead-letters", "list") == []
