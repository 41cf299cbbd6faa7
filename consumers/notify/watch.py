"""What a rule or a survey is given to look at, and what a rule says."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from functools import cached_property
from typing import Any, NamedTuple

from condorbus.common.ads.measures import DATE
from condorbus.common.ads.readable import readable
from condorbus.common.ads.values import Ad
from condorbus.common.bus import Bus
from condorbus.common.config.addresses import guest_schedds
from condorbus.common.config.settings import Config
from condorbus.common.messages.findings import Finding, Severity
from condorbus.common.system import clock
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.selection import Selection
from condorbus.consumers.engine.terms import figure, group_key
from condorbus.consumers.health.freshness import LastPoll
from condorbus.consumers.store import Store, indices, latest
from condorbus.consumers.store.conditions import Condition, Predicate
from condorbus.consumers.summaries import standing
from condorbus.consumers.summaries.current import Summary
from condorbus.consumers.web.link import Link

OTHERS = "(others)"
"""The subject of the finding that stands for those past the limit."""


class NotKnownError(Exception):
    """What is stored cannot tell, so the rule's findings stay as they are."""


class Symptom(NamedTuple):
    """What a rule sees wrong at one moment. It becomes a finding if it lasts."""

    subject: str
    says: str
    remedy: str = ""
    link: Link | str = "health"
    severity: Severity | None = None
    after: float | None = None
    """These two in place of the rule's."""
    is_dropped: bool = False
    """Its finding is no longer to be watched."""


@dataclass
class Watch:
    """One pool at one moment, or with no `pool` condorbus itself."""

    config: Config
    store: Store
    pool: str
    polls: Sequence[LastPoll]
    findings: Sequence[Finding]
    """Of all rules, the pending ones too."""
    bus: Bus | None = None
    errors: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The notifier's own: of its `rules` by `NAME:POOL`, and of `notify` by sender."""
    rules: Collection[str] = ()
    """Those that are switched on."""
    rule: str = ""
    threshold: float = 0
    now: float = field(default_factory=clock.now)

    def seen(self, rule: str) -> dict[str, Finding]:
        """This pool's findings of that rule, by their subjects."""
        own = (each for each in self.findings if (each.rule, each.pool) == (rule, self.pool))
        return {each.subject: each for each in own if each.subject != OTHERS}

    @cached_property
    def open(self) -> dict[str, Finding]:
        return {subject: each for subject, each in self.seen(self.rule).items() if each.state == "open"}

    def threshold_of(self, subject: str) -> float:
        """An open finding lasts down to half the threshold, so that a figure near it does not flap."""
        return self.threshold / 2 if subject in self.open else self.threshold

    def kept(self, subject: str) -> Iterator[Symptom]:
        """The open finding as it is, for a subject of which nothing can be told now."""
        if each := self.open.get(subject):
            yield Symptom(subject, each.says, each.remedy, each.link, each.severity)

    @cached_property
    def data(self) -> Dataset:
        return Dataset(self.config, self.store, None, [self.pool])

    def is_current(self, kind: str, scope: str = "", *, if_incomplete: bool = False) -> bool:
        polls = (last for last in self.polls if (last.poll.ad_kind, last.poll.scope) == (kind, scope))
        return any((last.poll.complete or if_incomplete) and not last.why_old() for last in polls)

    def groups(
        self, kind: str, tests: Sequence[Predicate], by: str, show: str = "count", where: Sequence[str] = ()
    ) -> list[tuple[Any, ...]]:
        return groups_of(self.data.select(kind, tests, where), by, show)

    def daemons(self, kind: str, *fields: str) -> dict[str, Ad]:
        own = [Condition("pool", "is", self.pool)]
        return {
            ad["key"]: ad for ad in self.store.search(indices.current(kind), own, fields=("key", *fields))
        }

    @cached_property
    def schedds(self) -> dict[str, str]:
        """Each with its `CollectorHost`."""
        found = self.daemons("schedd", "CollectorHost")
        return {name: str(ad.get("CollectorHost", "")) for name, ad in found.items()}

    @cached_property
    def guests(self) -> set[str]:
        """The schedds that only flock to the pool."""
        settings = self.config.pools.get(self.pool)
        return guest_schedds(self.schedds, settings.collectors if settings else ())

    @cached_property
    def collectors(self) -> dict[str, str]:
        """Where several are asked: each, with why it does not answer or nothing."""
        return {host: error for last in self.polls for host, error in last.poll.collectors.items()}

    def summary(self, kind: str) -> list[Ad]:
        """The total is first."""
        found = latest.get(self.store, "summary", self.pool, kind, Summary)
        if not (found and found.rows):
            raise NotKnownError
        return found.rows

    def reasons(self) -> standing.Standing:
        found = latest.get(self.store, standing.KIND, self.pool, standing.KIND, standing.Standing)
        if found is None or not found.is_current or not self.is_current("slot"):
            raise NotKnownError
        return found

    def link(self, view: str, subject: str = "", **state: Any) -> Link:
        return Link(view, subject, pool=(self.pool,) if self.pool else (), **state)

    def time(self, when: float) -> str:
        """A sentence is read later, so it has no "ago"."""
        return readable(when, DATE, self.config.zone)


def groups_of(ads: Selection, by: str, show: str = "count") -> list[tuple[Any, ...]]:
    """As `query` with `--by` and `--show`, whose words have spaces between them."""
    keys = [group_key(ads.filter.vocabulary, each, UTC) for each in by.split()]
    return list(ads.groups(keys, [figure(ads.filter.vocabulary, each, UTC) for each in show.split()]))


class Rule(NamedTuple):
    """The times are in seconds. `symptoms` gives the worst first, and may raise NotKnownError."""

    symptoms: Callable[[Watch], Iterable[Symptom]]
    severity: Severity = "warning"
    after: float = 120
    resolve_after: float = 45
    threshold: float | None = None
    interval: float = 0
    """0 is in every round. One with an interval reads many ads, and runs aside."""
    unless: tuple[str, ...] = ()
    """While one of these rules sees something, this one would only show its effects."""
    of_pool: bool = True
    pools: Sequence[str] | None = None
    ignore: Sequence[str] = ()
