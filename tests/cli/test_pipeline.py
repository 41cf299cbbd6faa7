"""From real collectors through the commands to both stores."""

import json
import re
import signal
from collections import Counter

import pytest

from condorbus.common.ads.kinds import COLLECTOR_KINDS
from tests.servers.server import wait_for
from tests.support import DATA, corpus, schedd, slot

KINDS = ",".join(COLLECTOR_KINDS)
SECRET = "0123456789abcdef0123"
CLAIM = f"<127.0.0.1:9618>#1700000000#7#[Integrity=YES;]{SECRET}"


def totals_by_state(pool):
    slots, cores = Counter(), Counter()
    for line in pool.tool("condor_status", "-af", "State", "Cpus").splitlines():
        state, cpus = line.split()
        slots[state] += 1
        cores[state] += int(cpus)
    return {state: (slots[state], cores[state]) for state in slots}


def assert_totals_are_those_of_condor_status(cli, pool):
    rows, expected = cli.summary("slots"), totals_by_state(pool)
    assert {key: (row["slots"], row["cpus"]) for (by, key), row in rows.items() if by == "state"} == expected
    total = rows["total", "total"]
    assert (total["slots"], total["cpus"]) == tuple(map(sum, zip(*expected.values(), strict=True)))
    assert total["complete"]


def assert_whole(document, classad, module):
    """Every attribute is there with its value, by the bindings' own reading of the ad."""
    found = {name.lower(): value for name, value in document.items()}
    for name, value in classad.items():
        if "claimid" in name.lower():
            assert name.lower() not in found
        elif isinstance(value, module.ExprTree):
            assert module.ExprTree(found[f"{name.lower()}_expr"]) == module.ExprTree(repr(value)), name
        elif isinstance(value, list | module.ClassAd):
            assert len(found[name.lower()]) == len(value), name
        elif name.lower() in found:
            assert found[name.lower()] == (pytest.approx(value) if type(value) is float else value), name
        elif not isinstance(value, module.Value):
            assert found[f"{name.lower()}_string"] == (value if isinstance(value, str) else json.dumps(value))


@pytest.mark.parametrize(
    ("name", "slots"), [("pool.ads", 3), ("ospool-2026.ads", 143), ("juelich-slots.ads", 582)]
)
def test_ads_come_out_of_both_stores_whole_and_equal(make_cli, condor, search, name, slots):
    text = (DATA / name).read_text() if name == "pool.ads" else corpus(name)
    pool = condor()
    wait_for(lambda: pool.query("Master"), "the pool's own master")
    ads = list(pool.classad.parseAds(text))
    ads[0].update(ClaimId=CLAIM, CopiedByASiteScript=CLAIM)
    pool.advertise(*ads)
    plain, served = make_cli(), make_cli("rabbitmq", "search")
    stored = []
    for cli in (plain, served):
        seen = cli.tail("#")
        done = cli("run", "--once", "--verbose", "--kinds", KINDS, "--pool", f"p={pool.address}")
        documents = {kind: cli.ads(kind) for kind in COLLECTOR_KINDS}
        assert sum(map(len, documents.values())) == len(pool.query("Any", projection=["Name"]))
        assert_totals_are_those_of_condor_status(cli, pool)
        assert cli.json("status")["dead_letters"] == 0
        wait_for(lambda seen=seen: sum(each["kind"] == "poll" for each in seen()) == 10, "tail to catch up")
        everything = json.dumps([documents, seen()]) + done.stderr + done.stdout
        assert not re.search(rf"{SECRET}|(?i:claimid)\"|>#\d+#\d+#", everything)
        stored.append([{k: v for k, v in ad.items() if k != "@timestamp"} for ad in documents["slot"]])
    assert len(stored[0]) == slots
    assert stored[0] == stored[1]
    by_name = {document["Name"]: document for document in stored[0]}
    for classad in pool.query("Startd"):
        classad.pop("CopiedByASiteScript", None)
        assert_whole(by_name[classad["Name"]], classad, pool.classad)
    assert not any(
        document["partial"] or "Start" in document for document in stored[0] if "Start_EXPR" in document
    )

    custom = {"pool.ads": "ScratchSpeed", "ospool-2026.ads": "GCTotalGB", "juelich-slots.ads": "IOPS"}[name]
    query = {"query": {"range": {custom: {"gt": 100}}}}
    count = search.request("POST", f"/{served.config.namespace}-current-slot/_count", query)["count"]
    assert count == len(pool.query("Startd", f"{custom} > 100", ["Name"])) > 0


def test_a_live_personal_pool_is_stored_mapped_and_summarised(each_cli, condor):
    pool = condor("COLLECTOR NEGOTIATOR SCHEDD STARTD")
    pool.tool("condor_submit", text="executable = /bin/sleep\narguments = 600\nrequest_cpus = 3\nqueue\n")
    wait_for(lambda: totals_by_state(pool) == {"Claimed": (1, 3), "Unclaimed": (1, 5)}, "the job to start")
    wait_for(
        lambda: pool.query("Schedd", "TotalRunningJobs == 1") and pool.query("Submitter"), "the schedd's ad"
    )
    wait_for(lambda: pool.query("Master") and pool.query("Accounting"), "the other daemons' ads")
    published = each_cli.tail("#")
    each_cli("run", "--once", "--kinds", KINDS, "--pool", f"home={pool.address}")
    assert_totals_are_those_of_condor_status(each_cli, pool)
    for kind in ("startd", "schedd", "collector", "negotiator", "master", "submitter", "accounting"):
        assert each_cli.keys(kind), kind
    assert each_cli.json("hostmap", "show") == {"localhost": ["127.0.0.1"]}
    assert each_cli.summary("schedds")["total", "total"]["running"] == 1
    assert len(each_cli.ads("events", "--where", "ok=true")) == 10
    topics = {("summary", "slots"), ("summary", "schedds"), ("hostmap", "schedd")}
    wait_for(
        lambda: topics <= {(each["stream"], each["kind"]) for each in published()}, "the results on the bus"
    )


def test_a_hung_pool_delays_no_other_and_is_named(each_cli, condor):
    hung, healthy = condor(), condor()
    pools = ["--pool", f"hung={hung.address}", "--pool", f"healthy={healthy.address}", "--kinds", KINDS]
    hung.advertise(slot("a"))
    each_cli("run", "--once", *pools)
    hung.signal(signal.SIGSTOP)
    polls = each_cli.tail("event.*.poll")
    service = each_cli.start("run", "--interval", "0.5", "--timeout", "500", *pools)
    # Ten rounds of the healthy pool pass while the first question to the other is still open.
    wait_for(lambda: sum(each["keys"] == ["slot#"] for each in polls()) >= 10, "ten rounds")
    assert {each["pool"] for each in polls()} == {"healthy"}
    service.terminate()
    assert service.wait(60) == 0

    done = each_cli("run", "--once", "--timeout", "5", *pools, expect=1)
    assert len(done.stderr.splitlines()) == 1
    states = {pool["pool"]: (pool["state"], pool["error"]) for pool in each_cli.json("status")["pools"]}
    why = f"collector {hung.address}: no answer within 5 s"
    assert states == {"healthy": ("ok", ""), "hung": ("failing", why)}
    assert "pool hung: failing" in each_cli("status").stdout
    assert why in each_cli("status").stdout
    assert each_cli.keys("slot") == ["a"]


def test_consumers_that_start_after_the_producer_miss_nothing(each_cli, condor):
    pool = condor()
    pool.advertise(slot("a"), schedd("ap", "cm.example"))
    each_cli("produce", "--once", "--kinds", KINDS, "--pool", f"p={pool.address}")
    assert each_cli.keys("slot") == []
    for role in ("summary", "hostmap", "index"):
        each_cli("consume", role, "--drain")
    assert each_cli.keys("slot") == ["a"]
    assert each_cli.json("hostmap", "show", "AP") == {"ap": ["cm.example"]}
    assert each_cli.summary("slots")["total", "total"]["slots"] == 1
    assert {queue["messages"] for queue in each_cli.json("status")["queues"]} == {0}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_roles_run_apart_and_stop_cleanly(each_cli, condor, number):
    pool = condor()
    options = ["--kinds", "slot,schedd", "--pool", f"p={pool.address}"]
    services = [each_cli.start("consume", role) for role in ("index", "hostmap", "summary")]
    wait_for(lambda: all(queue["consumers"] for queue in each_cli.json("status")["queues"]), "the consumers")
    assert "the data is queued" in each_cli("run", "--once", *options).stderr
    services.append(each_cli.start("produce", "--interval", "0.3", *options))
    pool.advertise(slot("a"), schedd("ap", "cm.example"))
    wait_for(lambda: each_cli.keys("slot") and each_cli.json("hostmap", "show"), "the ads to be stored")
    assert "another producer" in each_cli("produce", "--once", *options, expect=1).stderr
    for service in services:
        service.send_signal(number)
    assert [service.wait(60) for service in services] == [0] * 4
    assert not re.search("Traceback|ERROR|WARNING", "".join(service.err.read_text() for service in services))


def test_a_second_producer_takes_over_when_the_first_is_killed(each_cli, condor):
    pool = condor()
    seen = each_cli.tail("snapshot.p.slot")
    command = ["produce", "--kinds", "slot", "--interval", "0.3", "--pool", f"p={pool.address}", "--origin"]
    first = each_cli.start(*command, "first")
    wait_for(seen, "the first producer")
    second = each_cli.start(*command, "second")
    wait_for(lambda: "standing by" in second.err.read_text(), "the second to stand by")
    assert {each["origin"] for each in seen()} == {"first"}
    first.kill()
    wait_for(lambda: seen()[-1]["origin"] == "second", "the second to take over")


def test_a_standby_that_takes_over_sends_the_whole_ads_twice(cli, condor):
    pool = condor()
    pool.advertise({"MyType": "Machine", "Name": "a"})
    seen = cli.tail("change.p.slot")
    command = ["produce", "--kinds", "slot", "--interval", "0.3", "--pool", f"p={pool.address}", "--origin"]
    first = cli.start(*command, "first")
    wait_for(seen, "the first producer")
    second = cli.start(*command, "second")
    wait_for(lambda: "standing by" in second.err.read_text(), "the second to stand by")
    first.kill()
    wait_for(lambda: len(seen()) == 3, "the second to send all again")
    assert [(each["origin"], each["keys"]) for each in seen()[1:]] == [("second", ["a"])] * 2
