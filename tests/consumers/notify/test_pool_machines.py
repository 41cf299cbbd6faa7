"""The census and the rules that read it, on made-up ads in a real collector."""

import time

import pytest

from tests.servers.server import wait_for
from tests.support import schedd, slot

from .pool import TIME, watched

pytest.importorskip("htcondor2")
WITHIN = "( within .+)?"


def machines(*numbers, version="24.0.1", started=1000, **more):
    more |= {"CondorVersion": f"$CondorVersion: {version} 2026-01-01 $", "DaemonStartTime": started}
    return [slot(f"slot1@node{number}.example.org", **more) for number in numbers]


def glideins(*numbers, **more):
    more = {"GLIDEIN_Site": "Far", "State": "Claimed", "GLIDEIN_ToRetire": int(time.time()) + 9999} | more
    return [slot(f"slot1@glidein_1@wn{number}.example.org", **more) for number in numbers]


def withdraw(pool, ads):
    for ad in ads:
        pool.withdraw(ad["MyType"], ad["Name"])


def test_lost_machines_and_daemons_are_findings_and_the_usual_changes_are_lines(make_cli, condor):
    pool, now = condor(), int(time.time())
    busy = schedd("busy.example.org", pool.address, ShadowsRunning=100, MaxJobsRunning=100)
    slow = schedd("slow.example.org", pool.address, RecentDaemonCoreDutyCycle=0.995)
    own, guest = schedd("own.example.org", pool.address), schedd("guest.example.org", "cm.example.org")
    peer = {"MyType": "Collector", "Name": "peer.example.org", "Machine": "peer.example.org"}
    leaving = [*glideins(*range(8), State="Unclaimed"), *glideins(*range(8, 16), GLIDEIN_ToRetire=now - 9)]
    replaced, new = glideins(*range(16, 26)), glideins(*range(26, 36))
    pool.advertise(*machines(*range(10)), *leaving, *replaced, own, guest, peer)
    with watched(make_cli("search"), pool) as service:
        rules = dict.fromkeys(("machines_lost", "schedd_down", "schedd_overloaded", "collector_down"), 0)
        service.start("kinds = ['slot', 'schedd', 'collector']", **rules)
        counts = {"machine": 36, "schedd": 2, "collector": 2}
        wait_for(lambda: all(len(service.counted(of)) == n for of, n in counts.items()), "a census")

        pool.advertise(*machines(0, 1, State="Drained"), *machines(2, 3, Draining=True), *new)
        pool.advertise(*machines(4, started=now), *machines(5, 6, version="25.0.2", started=now))
        wait_for(lambda: sum(e.is_draining for e in service.counted("machine").values()) == 4, "the drain")
        withdraw(pool, [*machines(0, 1, 2, 3), *leaving, *replaced, guest])
        wait_for(lambda: len(service.counted("machine")) == 16, "them to leave")
        service.judges("machines_lost")
        assert service.is_quiet()
        pool.advertise(*machines(0, 1, version="25.0.2", started=now))
        service.shows(
            rf"4 machines began to drain{WITHIN}: (node[0-3].example.org(, |\.)){{4}}",
            f"4 machines left the pool{WITHIN}: .+",
            f"2 machines joined the pool{WITHIN}: .+",
            r"The machine node4.example.org restarted\.",
            f"4 machines changed to version 25.0.2, from 24.0.1{WITHIN}: .+",
            f"10 glideins joined the pool{WITHIN}: .+ and 5 more.",
            f"26 glideins left the pool{WITHIN}: .+ and 21 more.",
            r"The schedd guest.example.org left the pool\.",
            of=["machine", "glidein", "schedd", "collector"],
        )

        withdraw(pool, [*machines(7, 8, 9), own])
        pool.advertise(busy, slow)
        gone = f"has been gone from the pool since {TIME}."
        found = service.opens(
            {
                "machines_lost:p": rf"3 of 18 machines left the pool from {TIME} on, and not after a drain: node7.+",
                "schedd_down:p:own": f"The schedd own.example.org {gone}",
                "schedd_overloaded:p:busy": ".+: it runs 100 jobs, and its `MAX_JOBS_RUNNING` is 100.",
                "schedd_overloaded:p:slow": ".+: it is busy 99.5% of the time.",
            }
        )
        pool.advertise(*machines(7, 8, 9), own)
        pool.advertise(busy | {"ShadowsRunning": 5}, slow | {"RecentDaemonCoreDutyCycle": 0.1})
        service.ends(*found)

        withdraw(pool, new)
        lost = {"machines_lost:p": "10 of 18 machines left the pool .+: wn26.+ and 5 more."}
        service.opens(lost)
        pool.advertise(*glideins(*range(40, 50)))
        service.ends(*lost)

        withdraw(pool, [peer])
        [finding] = service.opens(
            {"collector_down:p:peer": f"The collector peer.example.org {gone}"}
        ).values()
        assert finding.severity == "warning"
        pool.advertise(peer)
        service.ends("collector_down:p:peer")
