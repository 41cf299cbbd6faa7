"""Rules about a pool's collectors, schedds and negotiator."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from condorbus.common.ads.derived import MAX_DUTY_CYCLE, MAX_SHADOW_SHARE
from condorbus.common.ads.jobevents import JOB_EVENT
from condorbus.common.ads.kinds import COLLECTOR_KINDS, KINDS
from condorbus.common.ads.readable import counted, some_of
from condorbus.common.messages.events import DISCOVERY
from condorbus.common.messages.findings import Severity
from condorbus.consumers.health.freshness import LastPoll
from condorbus.consumers.notify.census import RETIRED_SECONDS, Census, Member, stored_census
from condorbus.consumers.notify.watch import NotKnownError, Symptom, Watch
from condorbus.consumers.reports.why.idle.limits import START_NEGOTIATOR, UPDATE_SECONDS, PoolLimits
from condorbus.consumers.reports.why.reasons import sentence

_OF_A_QUEUE = ("job", JOB_EVENT)


def collectors_down(watch: Watch) -> Iterator[Symptom]:
    """The empty subject is all of them. One of several has its name, and is only a warning."""
    polls = [last for last in watch.polls if last.poll.ad_kind in (*COLLECTOR_KINDS, DISCOVERY)]
    remedy = "See that it runs, and that the address, the firewall and this pool's token are right."
    if failed := _failure(polls):
        down = counted(sum(bool(_failure(each)) for each in _by_schedd(watch).values()), "schedd")
        says = (
            f"The collector of {watch.pool} does not answer{_last_answer(watch, polls)}: {failed.poll.error}."
        )
        yield Symptom(
            "", says + f" {down} cannot be read either." * (down[0] != "0"), remedy, watch.link("sources")
        )
    if failed or any(last.poll.ad_kind == "collector" and not last.poll.ok for last in polls):
        for name in watch.open.keys() - {""}:
            yield from watch.kept(name)
    elif watch.collectors:
        for host, error in (each for each in watch.collectors.items() if each[1]):
            says = f"The collector {host} does not answer, though another one does: {error}."
            yield Symptom(host, says, remedy, watch.link("sources"), "warning")
    elif (census := stored_census(watch, "collector")) and not all(e.went_at for e in census.values()):
        yield from (each._replace(severity="warning") for each in _gone(watch, "collector", census, remedy))


def schedds_down(watch: Watch) -> Iterator[Symptom]:
    """Its polls tell within seconds, while its ad can outlive it by a quarter of an hour.

    One that flocks here is only a warning, and is watched while the collector lists it.
    """
    schedds, census = _by_schedd(watch), stored_census(watch, "schedd") or {}
    remedy = "If it does not run, start it with `condor_on -schedd` on its machine. Read its `SchedLog`."
    failures = {name: failed for name, polls in schedds.items() if (failed := _failure(polls))}
    # Where all fail along with the collector, the fault is that of the network or the central manager.
    is_cut_off = "" in watch.seen("collector_down") and len(failures) == len(schedds)
    for name, failed in failures.items():
        error, known = _error(failed), census.get(name, Member())
        says = f"The schedd {name} does not answer{_last_answer(watch, schedds[name])}: {error}."
        if name in watch.open or not is_cut_off:
            severity: Severity | None = "warning" if known.may_go or name in watch.guests else None
            link, has_left = watch.link("schedd", name=name), known.may_go and known.went_at > 0
            yield Symptom(name, says, remedy, link, severity, is_dropped=has_left)
    unread = {
        name: census.get(name) or Member(went_at=watch.open[name].since)
        for name in {*watch.open, *(() if schedds else census)} - schedds.keys()
    }
    yield from _gone(watch, "schedd", unread, remedy)


def schedds_overloaded(watch: Watch) -> Iterator[Symptom]:
    """One that is read under another pool is that pool's."""
    polled, down = _by_schedd(watch), watch.seen("schedd_down")
    for row in watch.summary("schedds")[1:]:
        if (name := row["key"]) in down:
            yield from watch.kept(name)
        elif row.get("overloaded") and (name in polled or not polled):
            if (row.get("shadow_share") or 0) > MAX_SHADOW_SHARE:
                cause = f"it runs {row['shadows']:,.0f} jobs, and its `MAX_JOBS_RUNNING` is {row['max_running']:,.0f}"
                remedy = "Raise that limit if its machine has the memory, or send jobs to another schedd."
            elif (row.get("duty_cycle") or 0) > MAX_DUTY_CYCLE:
                cause = f"it is busy {row['duty_cycle']:.1%} of the time"
                remedy = (
                    "Look for very short jobs, for scripts that call `condor_q` often, and for a slow spool."
                )
            else:
                cause = "its `CURB_MATCHMAKING` is true, which by default means that file transfers queue up"
                remedy = (
                    "See them with `condor_q -io`, and the setting with `condor_config_val CURB_MATCHMAKING`."
                )
            yield Symptom(
                name, f"The schedd {name} is overloaded: {cause}.", remedy, watch.link("schedd", name=name)
            )


def sources_failing(watch: Watch) -> Iterator[Symptom]:
    """Of daemons that are not down. A kind that is no longer polled at all was taken out of the config."""
    failing, down = defaultdict[str, list[LastPoll]](list), set(watch.seen("schedd_down"))
    down.update(name for name, polls in _by_schedd(watch).items() if _failure(polls))
    polled = {last.poll.ad_kind for last in watch.polls if not last.is_overdue}
    for last in watch.polls:
        if last.poll.ad_kind != "check" and (
            last.poll.ad_kind in polled if last.is_overdue else not last.poll.ok
        ):
            failing[last.poll.scope].append(last)
    listed = {"", *_listed(watch)}
    for name, polls in failing.items():
        if name in down:
            yield from watch.kept(name)
        elif name in listed or not polls[0].is_overdue:
            kinds, cause = some_of(last.poll.ad_kind for last in polls), _error(polls[0]) or polls[0].cause
            says = f"The {kinds} ads of {name or 'the collector'} cannot be read: {cause}."
            # A source rests after a failure, so it must be given the time to be tried again.
            after = 1.5 * min(last.poll.interval for last in polls)
            remedy = "`condorbus status` has each source's error."
            yield Symptom(name, says, remedy, watch.link("sources"), after=after)


def negotiator_down(watch: Watch) -> Iterator[Symptom]:
    """A pool that never had one needs none, unless it has both slots and schedds."""
    if not watch.is_current("negotiator", if_incomplete=True):
        raise NotKnownError
    link = watch.link("query", "negotiator")
    if not watch.is_current("negotiator"):
        # The store keeps its ad while a restarted collector warms up, but by now it would have sent a new one.
        is_absent = not any(last.poll.ads for last in watch.polls if last.poll.ad_kind == "negotiator")
        if is_absent and (watch.open or stored_census(watch, "negotiator")):
            says = "No job is matched: the collector has restarted, and no negotiator has reported to it."
            yield Symptom("", says, START_NEGOTIATOR, link, after=UPDATE_SECONDS + 60)
        return
    for limit in PoolLimits(watch.data, watch.pool).of_negotiator(watch.now):
        is_needed = watch.open or stored_census(watch, "negotiator")
        if is_needed or (watch.summary("slots")[0]["slots"] and watch.summary("schedds")[0]["schedds"]):
            says = sentence(f"no job is matched: {limit.cause.brief}")
            yield Symptom("", says, START_NEGOTIATOR, link)


def _listed(watch: Watch) -> set[str]:
    return {name for last in watch.polls for name in last.schedds}


def _by_schedd(watch: Watch) -> dict[str, list[LastPoll]]:
    """The polls that tell whether each schedd is up. Its history can be read from files, or fail by itself."""
    found, listed = defaultdict[str, list[LastPoll]](list), _listed(watch)
    for last in watch.polls:
        is_asked = last.poll.scope in listed or (last.poll.ad_kind in _OF_A_QUEUE and not last.is_overdue)
        if is_asked and (kind := KINDS.get(last.poll.ad_kind)) and kind.daemon == "schedd":
            found[last.poll.scope].append(last)
    return {name: [e for e in own if e.poll.ad_kind in _OF_A_QUEUE] or own for name, own in found.items()}


def _failure(polls: Sequence[LastPoll]) -> LastPoll | None:
    """The poll that ended last, if it failed. The others may be resting after an earlier failure.

    A source that went out of date while others were read fails by itself, and tells nothing of the daemon.
    """
    answered = max((last.ok_at or 0 for last in polls), default=0)
    telling = (last for last in polls if last.fresh_until >= answered)
    last = max(telling, key=lambda each: each.observed_at + each.poll.seconds, default=None)
    return last if last and not last.poll.ok else None


def _error(last: LastPoll) -> str:
    return "" if last.poll.ok else last.poll.error.removeprefix(f"schedd {last.poll.scope}: ")


def _last_answer(watch: Watch, polls: Sequence[LastPoll]) -> str:
    answered = max(last.ok_at or 0 for last in polls)
    return f", and was last read at {watch.time(answered)}" if answered else ""


def _gone(watch: Watch, kind: str, census: Census, remedy: str) -> Iterator[Symptom]:
    remedy += " If it is retired, silence this finding: it is dropped after a week."
    for name, each in census.items():
        if each.went_at:
            says = f"The {kind} {name} has been gone from the pool since {watch.time(each.went_at)}."
            is_dropped = each.may_go or watch.now - each.went_at > RETIRED_SECONDS
            yield Symptom(name, says, remedy, watch.link("query", kind), is_dropped=is_dropped)
