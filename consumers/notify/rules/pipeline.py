"""Rules about condorbus itself, and the results of the configured checks."""

from collections.abc import Iterator

from condorbus.common.ads.readable import counted, some_of
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.events import CheckResult
from condorbus.common.messages.topics import DEAD, LIVE, QUEUES, RECORDS
from condorbus.consumers.health.damage import DAMAGED
from condorbus.consumers.health.freshness import last_polls, lifetime
from condorbus.consumers.health.gaps import is_being_refilled, open_gaps
from condorbus.consumers.health.transfers import unfinished_transfers
from condorbus.consumers.notify.watch import Symptom, Watch
from condorbus.consumers.reports.why.reasons import sentence
from condorbus.consumers.store import indices, latest

REFILL_SECONDS = 600
_START = "Start it, or read its log if it runs."


def servers_down(watch: Watch) -> Iterator[Symptom]:
    assert watch.bus is not None
    bus, remedy = (
        watch.bus,
        "See that it runs, and that its URL and account are right. Polls go on by themselves.",
    )
    for name, ask in (
        ("bus", lambda: bus.depth(RECORDS)),
        ("store", lambda: watch.store.get(indices.STATE, ["-"])),
    ):
        try:
            ask()
        except UnavailableError as error:
            yield Symptom(name, f"Nothing new is stored, since the {name} fails: {error}.", remedy)


def damage(watch: Watch) -> Iterator[Symptom]:
    known = open_gaps(watch.store) if watch.store.damage() else []
    if lost := [gap for _, gap in known if gap.reason == DAMAGED]:
        says = f"The store has lost data in {counted(len(lost), 'place')}. There is a {lost[0].describe()}."
        yield Symptom("", says, sentence(lost[0].remedy), watch.link("gaps"))
    for each in unfinished_transfers(watch.store)[:1]:
        yield Symptom(
            "restore", f"Records are lacking: {each.describe()}.", sentence(each.remedy), severity="warning"
        )


def dead_letters(watch: Watch) -> Iterator[Symptom]:
    assert watch.bus is not None
    if (depth := watch.bus.depth(DEAD)) and depth.messages:
        says = f"{counted(depth.messages, 'message')} could not be handled, and went to the dead letters."
        yield Symptom("", says, "`condorbus dead-letters list` says why. Then replay or drop them.", "queues")


def backlogs(watch: Watch) -> Iterator[Symptom]:
    """One for each role. Without the indexer every pool goes stale, which says it sooner."""
    assert watch.bus is not None
    is_stale = any(each.rule == "pool_stale" for each in watch.findings)
    depths = {each: depth for each in QUEUES if each != DEAD and (depth := watch.bus.depth(each))}
    for queue, (messages, consumers) in sorted(depths.items(), key=lambda each: each[1].messages):
        role = "index" if queue in (LIVE, RECORDS) else queue.name.partition(".")[2]
        says = f"{counted(messages, 'message')} wait in the queue {watch.config.namespace}.{queue.name}"
        if is_stale and role == "index":
            yield from watch.kept(role)
        elif messages and not consumers:
            yield Symptom(role, f"{says}, and no `consume {role}` reads it.", _START, "queues")
        elif messages > watch.threshold_of(role):
            remedy = "See whether the store is slow, or run more consumers."
            yield Symptom(role, f"{says}: `consume {role}` is behind.", remedy, "queues")


def stale_pool(watch: Watch) -> Iterator[Symptom]:
    """A poll that fails is stored too, so then the daemon is at fault and not condorbus."""
    assert watch.bus is not None
    newest = max(last.observed_at for last in watch.polls)
    if watch.now > newest + min(lifetime(last.poll) for last in watch.polls):
        is_waiting = (depth := watch.bus.depth(LIVE)) and depth.messages
        cause = (
            "the indexer has stopped or is behind" if is_waiting else "its producer has stopped or is cut off"
        )
        remedy = _START + f" If the pool is retired, run `condorbus forget {watch.pool}`." * (not is_waiting)
        says = f"No poll of {watch.pool} is stored since {watch.time(newest)}: {cause}."
        yield Symptom("", says, remedy, watch.link("sources"))


def gaps(watch: Watch) -> Iterator[Symptom]:
    """One that the producer is asked to fill has some minutes to close."""
    found = [gap for _, gap in open_gaps(watch.store, [watch.pool]) if gap.reason != DAMAGED]
    if found:
        more = f" `condorbus status` lists {len(found) - 1:,} more." * (len(found) > 1)
        says = f"There is a {found[0].describe()}.{more}"
        after = REFILL_SECONDS if all(map(is_being_refilled, found)) else None
        yield Symptom("", says, sentence(found[0].remedy), watch.link("gaps"), after=after)


def checks(watch: Watch) -> Iterator[Symptom]:
    for last in (each for each in watch.polls if each.poll.ad_kind == "check"):
        name = last.poll.scope
        results = latest.get(watch.store, "check", watch.pool, name, list[CheckResult]) or []
        if last.is_overdue and name in watch.open:
            yield Symptom(name, f"The check {name} is no longer run.", is_dropped=True)
        elif not last.is_overdue and (wrong := [each for each in results if each.status != "OK"]):
            wrong.sort(key=lambda each: each.status != "CRITICAL")
            says = f"The check {name} fails. " + " ".join(f"{each.check}: {each.detail}." for each in wrong)
            is_critical = wrong[0].status == "CRITICAL"
            link = watch.link("sources")
            yield Symptom(
                name,
                says,
                wrong[0].remedy and sentence(wrong[0].remedy),
                link,
                "critical" if is_critical else None,
            )


def rules_failing(watch: Watch) -> Iterator[Symptom]:
    """A pool's or a schedd's name that is mistyped would switch a rule or a destination off without a word."""
    config = watch.config
    lists = [(f"rules.{name}", "pool", each.pools) for name, each in config.rules.items()]
    lists += [(f"reports.{name}", "pool", each.pools) for name, each in config.reports.items()]
    for name, each in config.notify.items():
        lists += [(f"notify.{name}", "pool", each.pools), (f"notify.{name}", "schedd", each.schedds)]
    polls = last_polls(watch.store) if any(names for *_, names in lists) else []
    polled = {"pool": {pool for pool, _ in polls}, "schedd": {last.poll.scope for _, last in polls}}
    for table, of, names in lists:
        if strangers := sorted(set(names or ()) - polled[of]):
            says = f"{table}.{of}s has {some_of(strangers)}, and no {of} of that name is polled."
            yield Symptom(table, says, "Correct the config.")
    for key, error in watch.errors["rules"].items():
        if error:
            name = key.partition(":")[0]
            yield Symptom(
                name, f"The rule {name} cannot be judged: {error}.", "Correct it, or switch it off."
            )


def destinations_failing(watch: Watch) -> Iterator[Symptom]:
    """The bus has a rule of its own."""
    for name, error in watch.errors["notify"].items():
        if report := name.partition(".")[2]:
            remedy = f"It is sent once that works. `condorbus report --send {report}` sends one now."
            yield Symptom(name, f"The report {report} cannot be sent: {error}.", remedy)
        elif name:
            remedy = f"They are sent once it works, which `condorbus findings --test {name}` shows."
            yield Symptom(name, f"Messages cannot be sent to {error}.", remedy)
