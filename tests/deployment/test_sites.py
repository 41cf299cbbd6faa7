"""Two real pools with a producer each, and a schedd of the north whose jobs flock to the south."""

from contextlib import ExitStack

import pytest

from tests.servers.rabbitmq import RabbitMQ
from tests.servers.relay import Relay
from tests.servers.server import wait_for
from tests.support import ROOT, Cli

RUN = "executable = /bin/true\ntransfer_executable = false\nrequest_memory = 32\nrequest_disk = 1M\n"
HELD = "executable = /bin/true\nhold = true\n"


@pytest.fixture
def pools(condor):
    # The north has no slots, so a job of its own that ends has run in the south.
    south = condor("COLLECTOR NEGOTIATOR SCHEDD STARTD", SCHEDD_NAME="ap@south", UID_DOMAIN="localhost")
    flocking = {"FLOCK_COLLECTOR_HOSTS": south.address, "FLOCK_NEGOTIATOR_HOSTS": south.address}
    north = condor("COLLECTOR NEGOTIATOR SCHEDD", SCHEDD_NAME="ap@north", MIN_FLOCK_LEVEL=1, **flocking)
    return north, south


@pytest.mark.timeout(900)
@pytest.mark.parametrize("shovel", [False, True], ids=["one-broker", "a-broker-at-each-site"])
def test_a_site_that_is_cut_off_goes_stale_and_then_catches_up(make_cli, rabbitmq, pools, tmp_path, shovel):
    centre, (north, south) = make_cli("rabbitmq", "search"), pools
    centre("init")
    for role in ("index", "hostmap", "summary"):
        centre.start("consume", role)
    north.submit(RUN + "queue 3")
    north.submit(HELD + "queue 2")
    south.submit(RUN + "queue 1")
    south.submit(HELD + "queue 1")
    wait_for(lambda: len(south.query("Schedd")) == 2, "the schedd to flock")

    def stored(kind):
        ads = centre.ads(kind, "--columns", "pool,ScheddName,ClusterId,ProcId")
        return sorted(f"{ad['pool']} {ad['ScheddName']} {ad['ClusterId']}.{ad['ProcId']}" for ad in ads)

    def stale():
        return {each["pool"]: each["stale"] for each in centre.json("status")["pools"]}

    def totals():
        rows = centre.json("summary", "--by", "total")
        return {row["pool"]: row["jobs"] for row in rows if row["kind"] == "jobs" and row["complete"]}

    with ExitStack() as stack:
        link = stack.enter_context(Relay(rabbitmq.port))
        producers = {}
        for name, pool, port in (("south", south, rabbitmq.port), ("north", north, link.port)):
            site = stack.enter_context(Cli(centre.config, tmp_path))
            url = f"amqp://guest:guest@127.0.0.1:{port}"
            site.environment |= {"CONDORBUS_DATA_DIR": str(tmp_path / name), "CONDORBUS_SEARCH": ""}
            if shovel:
                own = stack.enter_context(RabbitMQ(plugins=["rabbitmq_shovel"]))
                site("init", "--broker", own.url)
                own.run(
                    ["sh", "-c", (ROOT / "compose/shovels.sh").read_text(), "-", url, centre.config.namespace]
                )
                url = own.url
            options = ("--pool", f"{name}={pool.address}", "--origin", name, "--broker", url)
            producers[name] = site.start(
                "produce", "--kinds", "slot,schedd,job,history", "--interval", 3, *options
            )
            # The south comes first, and has the north's schedd for a while.
            wait_for(
                lambda name=name: any(each.startswith(f"{name} ap@north") for each in stored("job")), name
            )

        history = [*(f"north ap@north 1.{n}" for n in range(3)), "south ap@south 1.0"]
        live = ["north ap@north 2.0", "north ap@north 2.1", "south ap@south 2.0"]
        wait_for(
            lambda: (stored("history"), stored("job")) == (history, live), "each job once, under its home"
        )
        wait_for(lambda: totals() == {"north": 2, "south": 1}, "each job to count once")
        assert {ad["ExecutePool"] for ad in centre.ads("history", "--pool", "north")} == {south.address}
        entry = centre("hostmap", "show", "ap@north").stdout.splitlines()[-1].split("\t")
        assert (entry[1], entry[2]) == ("127.0.0.1", "advertised")

        link.cut(10**9)
        north.tool("condor_rm", "2.0")
        south.submit(RUN + "queue 1")
        wait_for(lambda: stale() == {"north": True, "south": False}, "the north to go stale", 300)
        assert "Out of date: the slots of north" in centre("summary").stderr
        assert "south ap@south 3.0" in stored("history")
        assert stored("job") == live

        # What ends from here on can come by the north's own link alone.
        producers["south"].terminate()
        assert producers["south"].wait() == 0
        north.submit(HELD + "queue 20")
        north.tool("condor_rm", "3")
        wait_for(
            lambda: len(north.tool("condor_history", "-af", "ProcId").split()) == 24, "the jobs to leave"
        )
        assert "north ap@north 3.0" not in stored("history")
        link.resume()
        history += ["south ap@south 3.0", "north ap@north 2.0", *(f"north ap@north 3.{n}" for n in range(20))]
        wait_for(
            lambda: (stored("history"), stored("job")) == (sorted(history), live[1:]), "the north's history"
        )
        wait_for(lambda: not stale()["north"], "the north to be fresh")
        status = centre.json("status")
        assert (status["gaps"], status["dead_letters"]) == ([], 0)
        centre("verify", "--pool", f"north={north.address}", "--kinds", "history")
