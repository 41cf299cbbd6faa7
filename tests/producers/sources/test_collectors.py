"""Polling real collectors: what is read, and when an answer may delete."""

import time

from tests.servers.server import wait_for
from tests.support import schedd, slot

SLOTS = [slot(f"slot{n}@a.example") for n in (1, 2, 3)]
NAMES = [ad["Name"] for ad in SLOTS]


def poll(cli, *pools, kinds="slot", **more):
    return cli("run", "--once", "--kinds", kinds, "--pool", "p=" + ",".join(p.address for p in pools), **more)


def restart(pool):
    # Start times are whole seconds, and no collector comes back sooner than this by itself.
    time.sleep(2)
    pool.stop()
    pool.start()


def test_a_slot_that_leaves_between_two_runs_is_deleted(each_cli, condor):
    pool = condor()
    pool.advertise(*SLOTS)
    poll(each_cli, pool)
    assert each_cli.keys("slot") == NAMES
    pool.withdraw("Machine", NAMES[1])
    poll(each_cli, pool)
    assert each_cli.keys("slot") == [NAMES[0], NAMES[2]]
    for name in NAMES[::2]:
        pool.withdraw("Machine", name)
    poll(each_cli, pool)
    assert each_cli.keys("slot") == []
    assert each_cli.summary("slots")["total", "total"]["complete"]


def test_a_failed_poll_deletes_nothing(cli, condor):
    pool = condor()
    pool.advertise(*SLOTS)
    poll(cli, pool)
    pool.stop()
    [line] = poll(cli, pool, kinds="slot,schedd,master", expect=1).stderr.splitlines()
    assert f"pool p: collector {pool.address}: cannot connect: Connection refused" in line
    assert cli.keys("slot") == NAMES
    assert cli.summary("slots")["total", "total"]["slots"] == 3


def test_a_restarted_collector_with_one_slot_of_three_deletes_nothing_until_it_is_warm(cli, condor):
    cli.write_config("warmup = 20")
    pool = condor()
    pool.advertise(*SLOTS)
    poll(cli, pool)
    restart(pool)
    pool.advertise(SLOTS[0])
    assert "DaemonStartTime" not in pool.query("Collector")[0]
    assert "refilling" in poll(cli, pool).stderr
    assert cli.keys("slot") == NAMES
    assert not cli.summary("slots")["total", "total"]["complete"]
    assert cli.json("status")["pools"][0]["state"] == "incomplete"
    wait_for(lambda: "incomplete" not in poll(cli, pool).stdout, "the warm-up to end")
    assert cli.keys("slot") == NAMES[:1]


def test_the_collector_that_has_been_up_longer_is_preferred(cli, condor):
    first, second = condor(), condor()
    first.advertise(*SLOTS)
    second.advertise(*SLOTS)
    poll(cli, first, second)
    restart(first)
    first.advertise(SLOTS[0])
    poll(cli, first, second)
    [source] = cli.json("status")["pools"][0]["sources"]
    assert (source["source"], source["ads"], source["complete"]) == (second.address, 3, True)


def test_a_dead_collector_is_failed_over(cli, condor):
    first, second = condor(), condor()
    second.advertise(*SLOTS)
    first.stop()
    poll(cli, first, second)
    assert cli.keys("slot") == NAMES


def test_a_standby_collector_with_no_schedds_is_failed_over_and_deletes_nothing(cli, condor):
    standby, active = condor(), condor()
    active.advertise(schedd("ap.example", "cm.example"))
    poll(cli, standby, active, kinds="schedd")
    assert cli.keys("schedd") == ["ap.example"]
    active.stop()
    assert "may be a standby" in poll(cli, standby, active, kinds="schedd").stderr
    assert cli.keys("schedd") == ["ap.example"]


def test_a_pool_of_many_pages_and_odd_names_arrives_whole(cli, condor):
    pool = condor()
    odd = ["back\\slash@a", "müller@a", "it's@a", 'q"uote@a', "UPPER@a", "with space@a"]
    names = [*odd, *(f"{'slot' if n % 2 else 'Slot'}{n}@n{n % 7}.example" for n in range(25_200))]
    pool.advertise(*(slot(name, OnlyInWhole=1) for name in names))
    poll(cli, pool)
    assert cli.keys("slot", "--where", "OnlyInWhole=1", "--where", "partial=false") == sorted(names)


def test_a_later_poll_sends_only_what_changed_and_what_left(cli, condor):
    pool = condor()
    pool.advertise(*(ad | {"OnlyInWhole": 1} for ad in SLOTS))
    seen = cli.tail("*.p.slot")
    cli.start("produce", "--kinds", "slot", "--interval", "0.3", "--pool", f"p={pool.address}")
    wait_for(lambda: "change" in [each["stream"] for each in seen()[:-3]], "a few polls after the whole ads")
    pool.advertise(SLOTS[0] | {"State": "Claimed", "OnlyInWhole": 2})
    pool.withdraw("Machine", NAMES[2])
    wait_for(lambda: any(each["gone"] for each in seen()), "the slot to be gone")
    wait_for(lambda: any(ad.get("OnlyInWhole") == 2 for each in seen() for ad in each["ads"]), "the change")
    first, *later = (each for each in seen() if each["stream"] == "change")
    assert sorted(first["keys"]) == NAMES
    assert [(ad["Name"], ad["OnlyInWhole"]) for each in later for ad in each["ads"]] == [(NAMES[0], 2)]
    assert [key for each in later for key in each["gone"]] == [NAMES[2]]
    assert not any("OnlyInWhole" in ad for each in seen() if each["lean"] for ad in each["ads"])


def test_a_lean_expression_is_evaluated_with_inputs_that_are_not_lean(cli, condor):
    pool = condor()
    pool.advertise(slot("a", SlotWeight=pool.classad.ExprTree("Cpus * Speed"), Speed=2.5))
    poll(cli, pool)
    assert cli.summary("slots")["total", "total"]["weight"] == 2.5


def test_ads_with_one_key_are_counted(cli, condor):
    pool = condor()
    twins = [("a#b", "c"), ("a", "b#c")]
    pool.advertise(*({"MyType": "Submitter", "Name": name, "ScheddName": at} for name, at in twins))
    assert "same key skipped (1)" in poll(cli, pool, kinds="submitter").stderr
    assert cli.keys("submitter") == ["a#b#c"]


def test_the_config_sets_constraints_and_projections(cli, condor):
    pool = condor()
    pool.advertise(slot("big", Cpus=8, Wanted=1, Unwanted=1), slot("small"))
    cli.write_config(f"""
        kinds = ["slot"]
        [pools.p]
        collectors = ["{pool.address}"]
        ads.slot = {{ constraint = "Cpus > 4", projection = ["Wanted"] }}
    """)
    cli("run", "--once")
    [ad] = cli.ads("slot")
    assert (ad["Name"], ad["Cpus"], ad["Wanted"], "Unwanted" in ad) == ("big", 8, 1, False)


def test_htcondor_parameters_apply_to_their_own_pool_only(cli, condor):
    pool = condor()
    cli.write_config(f"""
        kinds = ["collector"]
        pools.open.collectors = ["{pool.address}"]
        pools.strict.collectors = ["{pool.address}"]
        pools.strict.htcondor.SEC_CLIENT_AUTHENTICATION = "REQUIRED"
        pools.strict.htcondor.SEC_CLIENT_AUTHENTICATION_METHODS = "TOKEN"
    """)
    assert "check the token" in cli("run", "--once", expect=1).stderr
    assert {pool["pool"]: pool["state"] for pool in cli.json("status")["pools"]} == {
        "open": "ok",
        "strict": "failing",
    }


def test_with_no_pool_the_local_htcondor_config_applies(cli, condor):
    pool = condor()
    pool.advertise(*SLOTS)
    assert "no pool is given" in cli("run", "--once", expect=2).stderr
    cli.environment["CONDOR_CONFIG"] = str(pool.config)
    cli("run", "--once", "--kinds", "slot")
    assert {ad["pool"] for ad in cli.ads("slot")} == {f"127-0-0-1-{pool.port}"}


def test_a_producer_that_never_saw_the_pool_lets_no_refilling_collector_empty_the_store(
    make_cli, condor, tmp_path
):
    cli, pool = make_cli("search"), condor()
    pool.advertise(*SLOTS)
    poll(cli, pool)
    restart(pool)
    pool.advertise(SLOTS[0])
    cli.environment["CONDORBUS_DATA_DIR"] = str(tmp_path / "another machine")
    for _ in range(2):
        poll(cli, pool)
        assert cli.keys("slot") == NAMES
        assert not cli.summary("slots")["total", "total"]["complete"]


def test_a_standby_with_one_stray_slot_deletes_nothing(cli, condor):
    active, standby = condor(), condor()
    active.advertise(*SLOTS)
    standby.advertise(slot("stray"))
    poll(cli, active, standby)
    active.stop()
    assert "may be a standby" in poll(cli, active, standby).stderr
    assert cli.keys("slot") == [*NAMES, "stray"]
