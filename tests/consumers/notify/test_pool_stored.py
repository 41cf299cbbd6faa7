"""What takes a real pool many minutes to show, on made-up polls and rows."""

import time
from contextlib import closing

import msgspec
import pytest

from condorbus.common.messages.events import DISCOVERY, Poll
from condorbus.common.messages.findings import HAPPENING, Finding, Happening
from condorbus.common.messages.message import Message
from condorbus.consumers.health.freshness import LastPoll, lifetime
from condorbus.consumers.notify.census import KIND, Member
from condorbus.consumers.notify.rules import RULES
from condorbus.consumers.notify.watch import Watch
from condorbus.consumers.reports.findings.timeline import timeline
from condorbus.consumers.store import indices, latest, open_store
from condorbus.consumers.store.rows import row_puts


@pytest.fixture
def watch(configure):
    with closing(open_store(config := configure())) as store:
        yield Watch(config, store, "p", [], [], threshold=0.1)


def polled(kind, scope="", fails_for=0, schedds=()):
    """One that fails is the last to have ended."""
    poll, now = Poll(ad_kind=kind, scope=scope, interval=60, ok=not fails_for, error="no"), time.time()
    ok_at = now - (fails_for or 10)
    return LastPoll(poll, now if fails_for else ok_at, ok_at, "", ok_at + lifetime(poll), 0, list(schedds))


def seen(watch, *rules):
    return {(rule, each.subject): each for rule in rules for each in RULES[rule].symptoms(watch)}


def remember(watch, of, census):
    watch.store.write([latest.put(KIND, "p", of, time.time(), census)])


def test_a_source_that_fails_by_itself_is_no_dead_daemon(watch):
    watch.polls = [polled(DISCOVERY, schedds=["ap"]), polled("slot", fails_for=900)]
    watch.polls += [polled("job_event", "ap"), polled("job", "ap", 900), polled("history", "files", 70)]
    found = seen(watch, "collector_down", "schedd_down", "source_failing")
    assert found.keys() == {("source_failing", name) for name in ("", "ap", "files")}


def test_a_schedd_that_flocks_here_is_a_warning_until_the_collector_drops_it(watch):
    watch.polls = [polled(DISCOVERY, schedds=["guest"]), polled("job", "guest", 70)]
    for went_at in (0, time.time()):
        remember(watch, "schedd", {"guest": Member(may_go=True, went_at=went_at)})
        [symptom] = seen(watch, "schedd_down").values()
        assert (symptom.severity, symptom.is_dropped) == ("warning", bool(went_at))


def test_a_few_busy_glideins_are_no_loss_even_in_a_small_pool(watch):
    census = {f"wn{n}": Member(is_glidein=True, went_at=watch.now * (n < 3)) for n in range(6)}
    remember(watch, "machine", census)
    assert not seen(watch, "machines_lost")


def test_machines_that_are_lost_later_keep_the_finding_open_when_the_first_are_back(watch):
    watch.findings = [Finding(id="", rule="machines_lost", pool="p", severity="warning", since=0, says="")]
    watch.findings[0].since, watch.rule = watch.now - 7200, "machines_lost"
    remember(watch, "machine", {f"node{n}": Member(went_at=watch.now * (n < 4)) for n in range(10)})
    assert seen(watch, "machines_lost")["machines_lost", ""].says.startswith("4 of 10 machines")


def test_the_timeline_counts_no_machine_and_no_burst_twice(watch):
    at = int(watch.now) - 600
    for each in (
        Happening(time=at, what="restarted", of="machine", names=["a"]),
        Happening(time=at + 60, what="restarted", of="machine", count=2, names=["a", "b"]),
        Happening(time=at + 20, until=at + 30, what="held", of="job", count=20, names=["ann"], detail="x"),
        Happening(time=at + 10, until=at + 30, what="held", of="job", count=50, names=["bob", "ann"]),
    ):
        header = Message(stream="event", pool="p", kind=HAPPENING, observed_at=each.time)
        rows = {each.what: msgspec.to_builtins(each)}
        watch.store.write(row_puts(watch.store, indices.events(each.time), header, rows))
    lines = [each["says"].partition(" within")[0] for each in timeline(watch.store, (), at, watch.now)]
    assert lines == ["2 machines restarted", "50 jobs of bob, ann were held"]
