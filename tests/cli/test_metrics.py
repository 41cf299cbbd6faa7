import hashlib
import itertools
import json
import os
import pwd
import re
import signal
import socketserver
import sys
import threading
import urllib.request
from contextlib import suppress

import pytest

from condorbus.common.ads.derived import Groups
from condorbus.consumers.export.metrics.collectd import slot_counts
from condorbus.consumers.export.metrics.statistics import Statistic, as_graphite
from tests.servers.install import HOME
from tests.servers.server import Server, free_port, require, wait_for
from tests.support import http_get, samples, schedd, slot

MONITORS = HOME / "monitors/usr"
NASTY = '=a "b"/c\\d\ne.f'
ADS = [
    slot("s1@m", State="Owner"),
    slot("s2@m"),
    *(slot(f"c{n}@m", State="Claimed", RemoteOwner=f"ada@{n}.example") for n in range(3)),
    slot(NASTY, State="Claimed", RemoteOwner=f"{NASTY}@x", GLIDEIN_Site=NASTY),
    schedd("ap.example", TotalIdleJobs=7, RecentDaemonCoreDutyCycle=0.25, Fine=True),
]
NASTY_USER = f"slot_claimed__a__b__c_d_e.f__{hashlib.sha256(NASTY.encode()).hexdigest()[:16]}"


@pytest.fixture
def pool(condor):
    pool = condor()
    pool.advertise(*ADS)
    return pool


class Collectd(Server):
    """Its exec plugin refuses to run a program as root, and this Python may be out of anyone else's reach.

    So under root the plugin runs a relay, which hands its environment to the real command and passes the
    command's output on.
    """

    def __init__(self, cli, *arguments):
        require("monitors")
        super().__init__()
        self._cli, self._arguments = cli, arguments

    def start(self):
        here = self.directory
        command = " ".join(self._arguments)
        if os.geteuid() == 0:
            os.mkfifo(here / "lines")
            script = f'echo "$COLLECTD_INTERVAL" >{here}/interval; exec cat {here}/lines'
        else:
            script = f"exec {sys.executable} -m condorbus.cli {command}"
        (here / "program").write_text(f"#!/bin/sh\n{script}\n")
        (here / "program").chmod(0o755)
        user = "nobody" if os.geteuid() == 0 else pwd.getpwuid(os.geteuid()).pw_name
        (here / "collectd.conf").write_text(
            f'Hostname "test"\nFQDNLookup false\nInterval 1\nBaseDir "{here}"\nPluginDir "{MONITORS}/lib/collectd"\n'
            f'TypesDB "{MONITORS}/share/collectd/types.db"\nLoadPlugin exec\nLoadPlugin csv\n'
            f'<Plugin csv>\nDataDir "{here}/csv"\n</Plugin>\n<Plugin exec>\nExec "{user}" "{here}/program"\n</Plugin>\n'
        )
        self.launch(
            [MONITORS / "sbin/collectd", "-f", "-C", here / "collectd.conf"], {"CONDOR_CONFIG": os.devnull}
        )
        if os.geteuid() == 0:
            interval = wait_for(
                lambda: (here / "interval").exists() and (here / "interval").read_text(), "the relay"
            )
            self._cli.environment["COLLECTD_INTERVAL"] = interval.strip()
            self._cli.start(*self._arguments, out=here / "lines")

    def is_ready(self):
        return True

    def values(self):
        files = (self.directory / "csv").glob("127.0.0.1/htcondor/gauge-*")
        return {
            file.name[6:-11]: [float(x.split(",")[1]) for x in file.read_text().split()[1:]] for file in files
        }


def test_real_collectd_records_the_right_values(cli, pool):
    with Collectd(cli, "metrics", "--format", "collectd", "--pool", f"p={pool.address}") as collectd:
        wait_for(lambda: len(collectd.values().get("slot_claimed_ada", ())) >= 3, "three rounds")
        expected = {"slot_owner": {1}, "slot_unclaimed": {1}, "slot_claimed_ada": {3}, NASTY_USER: {1}}
        assert {name: set(values) for name, values in collectd.values().items()} == expected
        for n in range(3):
            pool.withdraw("Machine", f"c{n}@m")
        rounds = len(collectd.values()["slot_owner"])
        wait_for(lambda: len(collectd.values()["slot_owner"]) >= rounds + 4, "more rounds")
        ada = collectd.values()["slot_claimed_ada"]
        assert (ada[-1], ada.count(0)) == (0, 1)


def test_pools_on_one_host_are_told_apart_and_a_hung_one_holds_up_no_other(cli, pool, condor):
    hung = condor()
    hung.signal(signal.SIGSTOP)
    pools = ("--pool", f"hung={hung.address}", "--pool", f"p={pool.address}")
    feeder = cli.start(
        "metrics", "--format", "collectd", "--bare-types", "--interval", "0.2", "--timeout", "500", *pools
    )
    line = f'PUTVAL "{pool.address}/htcondor/slot_owner" interval=0.2 N:1\n'
    wait_for(lambda: feeder.out.read_text().count(line) >= 5, "five rounds")
    feeder.terminate()
    assert (feeder.wait(60), feeder.err.read_text()) == (0, "")


def test_a_graphite_listener_receives_well_formed_lines(cli, pool):
    received = []

    class Carbon(socketserver.StreamRequestHandler):
        def handle(self):
            received.extend(self.rfile.read().decode().splitlines())

    command = (
        "metrics",
        "--format",
        "graphite",
        "--once",
        "--pool",
        f"p={pool.address}",
        "--prefix",
        "x.{pool}",
    )
    with socketserver.TCPServer(("127.0.0.1", 0), Carbon) as carbon:
        threading.Thread(target=carbon.serve_forever, daemon=True).start()
        assert cli(*command, "--to", f"127.0.0.1:{carbon.server_address[1]}").stdout == ""
        wait_for(lambda: any(".startds." in line for line in received), "the lines")
        carbon.shutdown()
    assert all(re.fullmatch(r"x\.p(\.[\w-]+){3} -?[\d.e+-]+ \d{10}", line) for line in received)
    values = dict(line.split()[:2] for line in received)
    assert (values["x.p.schedds.ap_example.TotalIdleJobs"], values["x.p.startds.s1-m.Cpus"]) == ("7", "1")
    assert not any(name.endswith((".Fine", ".Name")) for name in values)
    assert "cannot send to carbon" in cli(*command, "--to", f"127.0.0.1:{free_port()}", expect=1).stderr


def graphite_path(plural, name, attribute="A"):
    return as_graphite(Statistic(plural, name, attribute, 1), 0).split()[0]


@pytest.mark.parametrize("plural", ["startds", "schedds"])
def test_ordinary_names_have_plain_graphite_paths(plural):
    for name in (
        *("slot1@host.example.org", "slot1_1@host", "ap-1.example.org", "slot2@10.0.0.1"),
        *("slot1_12@glidein_41_977@wn-3.example.org", "glidein_41_977@wn.example.org"),
    ):
        plain = name.replace("@", "-").replace(".", "_")
        assert graphite_path(plural, name, "GPUs_Capability") == f"htcondor.{plural}.{plain}.GPUs_Capability"


@pytest.mark.parametrize("plural", ["startds", "schedds"])
def test_no_two_names_share_a_graphite_path(plural):
    pieces = ("slot1", "glidein_1", "s", "1", ".", "_", "-", "@", "é")
    names = {"".join(each) for size in range(1, 6) for each in itertools.product(pieces, repeat=size)}
    names |= {"x" * 300, "x" * 301}
    # A name may be made to look like another's path.
    names |= {graphite_path(plural, "a b").split(".")[2].replace("_", each) for each in "._"} | {"a b"}
    paths = {graphite_path(plural, name) for name in names}
    assert len(paths) == len({graphite_path(plural, "a", name) for name in names}) == len(names)
    assert all(re.fullmatch(r"htcondor(\.[\w-]{1,250}){3}", path, re.ASCII) for path in paths)


def test_no_two_users_share_a_collectd_name():
    users = ["a.b", "a_b", "a b", "a/b", "aéb", "x" * 100, "x" * 101, "x" * 102]
    counts = slot_counts(({"State": "Claimed", "RemoteOwner": f"{user}@h"} for user in users), Groups())
    assert list(counts.values()) == [0, 0] + [1] * len(users)
    assert {"slot_claimed_a.b", "slot_claimed_a_b"} < counts.keys()
    assert max(map(len, counts)) < 128


@pytest.mark.parametrize("command", ["run", "produce", "consume index", "metrics"])
def test_an_endpoint_on_loopback_refuses_a_foreign_host(cli, command):
    port = free_port()
    cli.start(*command.split(), "--listen", port, "--pool", f"p=127.0.0.1:{free_port()}")
    for path in ("healthz", "metrics"):
        url = f"http://127.0.0.1:{port}/{path}"
        wait_for(lambda url=url: http_get(url)[0] == 200, "the endpoint")
        hosts = (f"localhost:{port}", f"[::1]:{port}", f"rebound.example:{port}", "localhost.example")
        assert [http_get(url, headers={"Host": host})[0] for host in hosts] == [200, 200, 403, 403]


def test_json_lines_hold_the_selected_statistics_and_a_failing_pool_leaves_the_rest(cli, pool):
    selects = ("--select", "schedds/AP.*/Fine", "--select", "startds/=a*/GLIDEIN_*", "--retry-delay", "0")
    pools = ("--pool", f"p={pool.address}", "--pool", "dead=127.0.0.1:9")
    done = cli("metrics", "--format", "jsonl", "--once", *selects, *pools, expect=1)
    assert [
        (each["namespace"], each["tags"], each["value"]) for each in map(json.loads, done.stdout.splitlines())
    ] == [
        ("fifemon/htcondor/schedds/ap.example/Fine/value", {"pool": "p"}, True),
        (f"fifemon/htcondor/startds/{NASTY.replace('/', '%2F')}/GLIDEIN_Site/value", {"pool": "p"}, NASTY),
    ]
    assert len(done.stderr.splitlines()) == 1


def test_promtool_accepts_the_endpoint_and_a_failed_poll_withdraws_its_figures(cli, pool):
    port = free_port()
    cli.start(
        "metrics", "--listen", port, "--interval", "0.3", "--max-retries", "0", "--pool", f"p={pool.address}"
    )

    def scrape(wanted):
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
            return text if wanted in (text := reply.read().decode()) else None

    values = samples(wait_for(lambda: scrape('poll_success{kind="schedd",pool="p"} 1'), "the endpoint"))
    assert values['condorbus_slots_by_state_slots{pool="p",state="Claimed"}'] == "4.0"
    assert float(values['condorbus_slots_memory_bytes{pool="p"}']) == 6 * 2048 * 2**20
    pool.stop()
    wait_for(lambda: scrape('poll_success{kind="schedd",pool="p"} 0'), "the schedds to fail")
    failed = wait_for(lambda: scrape('poll_success{kind="slot",pool="p"} 0'), "the slots to fail")
    assert "condorbus_slots_" not in failed


def test_labels_are_bounded_and_the_stored_pipeline_is_reported(cli):
    ads = [slot(f"s{n}", RemoteOwner=f"user{n}") for n in range(500)]
    cli("import", "-", "--pool", "p", input="\n".join(map(json.dumps, ads)))
    cli("demo", "--namespace", cli.config.namespace)
    values = samples(cli("metrics", "--once").stdout)
    users = [
        float(value)
        for name, value in values.items()
        if name.startswith('condorbus_slots_by_user_slots{pool="p"')
    ]
    assert (len(users), sum(users)) == (51, 500)
    assert values['condorbus_snapshot_complete{kind="slots",pool="p"}'] == "0.0"
    assert {'condorbus_jobs_held{pool="simulated"}', 'condorbus_open_gaps{pool="simulated"}'} <= values.keys()


def test_metrics_follow_the_bus_with_no_load_on_the_pool(each_cli, pool):
    styles = ("collectd", "graphite", "prometheus")
    followers = [
        each_cli.start("metrics", "--format", style, "--follow", "--once", "--pool", "p") for style in styles
    ]
    wait_for(lambda: all("Listening" in each.err.read_text() for each in followers), "the followers")
    each_cli(
        "produce",
        "--once",
        "--kinds",
        "slot,schedd,collector,negotiator,master,had",
        "--pool",
        f"p={pool.address}",
    )
    assert [each.wait(60) for each in followers] == [0, 0, 0]
    collectd, graphite, prometheus = (each.out.read_text() for each in followers)
    assert 'PUTVAL "127.0.0.1/htcondor/gauge-slot_claimed_ada" interval=10 N:3\n' in collectd
    assert "htcondor.schedds.ap_example.TotalIdleJobs 7 " in graphite
    assert samples(prometheus)['condorbus_slots_slots{pool="p"}'] == "6.0"


def test_one_round_from_the_bus_ends_with_the_cause_if_none_comes(each_cli):
    once = ("metrics", "--follow", "--once", "--pool", "p")
    assert "no snapshot of p came over the bus within 1 s" in each_cli(*once, "--timeout", 1, expect=1).stderr
    follower, dead = each_cli.start(*once, "--timeout", 10), f"127.0.0.1:{free_port()}"
    wait_for(lambda: "Listening" in follower.err.read_text(), "the follower")
    each_cli("produce", "--once", "--kinds", "slot", "--pool", f"p={dead}", expect=1)
    assert follower.wait(60) == 1
    assert f"pool p: collector {dead}" in follower.err.read_text()
