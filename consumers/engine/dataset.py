"""Gives a report the documents of any kind, from the store or from ads that are read for it."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from datetime import tzinfo
from functools import cached_property
from itertools import islice
from typing import TypeVar, cast

from condorbus.common.ads.derived import WORDS
from condorbus.common.ads.jobs import COMPLETED, REMOVED, filing_time
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.source import AdSource, PoolAds
from condorbus.common.ads.values import Ad, text
from condorbus.common.config.settings import Config
from condorbus.common.errors import UnavailableError
from condorbus.common.system import clock
from condorbus.common.units import LAST_DATE, iso
from condorbus.consumers.accounting.accounts import Accounts, read_accounts
from condorbus.consumers.documents.fields import Fields
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.health.coverage import coverage_of
from condorbus.consumers.health.departures import Reach
from condorbus.consumers.health.doubts import Coverage, Doubt, IsAsked, Scope, joined
from condorbus.consumers.hostmap.entries import Entry
from condorbus.consumers.hostmap.stored import stored_entries
from condorbus.consumers.store import Condition, Store
from condorbus.consumers.store.aggregates import PERIODS, Figure
from condorbus.consumers.store.conditions import AllOf, Not, Predicate
from condorbus.consumers.store.indices import patterns_of
from condorbus.consumers.store.local.segments import Segments

from .athand import documents_of, with_groups
from .filter import Filter
from .handover import stored_selection
from .language.tree import Node
from .language.vocabulary import Vocabulary
from .membership import Membership, names_in
from .selection import Selection, at_hand, within
from .storedads import StoredAds
from .terms import attribute

IDS_AT_ONCE = 20_000
T = TypeVar("T")


class Dataset:
    """A `source` of files has all kinds. A live pool has what is alive, and its records come from the store.

    No `pools` means all.
    """

    def __init__(
        self,
        config: Config,
        store: Store | None,
        source: AdSource | None = None,
        pools: Sequence[str] = (),
        zone: tzinfo | None = None,
    ) -> None:
        self.store, self.source, self.pools, self.zone = store, source, pools, zone or config.zone
        self.config = config
        self.has_failed = False
        """Whether a pool or a schedd that was asked did not answer."""
        self._doubts: dict[Doubt, None] = {}
        self._fitter = Fitter(None, config.index)
        self._at_hand: dict[str, Segments] = {}
        self._values: dict[str, set[str]] = {}

    def is_stored(self, kind: str) -> bool:
        return self.source is None or (self.source.origin == "pool" and KINDS[kind].record)

    def vocabulary(self, kind: str) -> Vocabulary:
        return Vocabulary(kind, self._fields_of(kind))

    def as_ad(self, kind: str, document: Ad) -> Ad:
        return self._fields_of(kind).as_ad(document)

    def select(
        self,
        kind: str,
        tests: Sequence[Predicate] = (),
        where: Sequence[str] = (),
        jobs: Iterable[str] = (),
        expand: Callable[[Node], Node] = lambda tree: tree,
        pattern: str = "",
        *,
        as_ever: bool = False,
    ) -> Selection:
        """With `as_ever`, a test of the accounts file passes the jobs of all who have passed it at any time."""
        vocabulary = self.vocabulary(kind)
        if members := self.membership(vocabulary, where):
            tests = [*tests, members.ever() if as_ever else members.at_its_time()]
        chosen = Filter(
            vocabulary, where, jobs, self.zone, lambda tree: expand(members.rest(tree) if members else tree)
        )
        if not self.is_stored(kind):
            return Selection(chosen, tests, lambda _: self._at_hand[kind])
        if self.store is None:
            return at_hand(chosen, tests, ())
        pattern = pattern or patterns_of(KINDS[kind])[0]
        return stored_selection(chosen, [*within(self.pools), *tests], self.store, pattern)

    def account_columns(self, vocabulary: Vocabulary, names: Iterable[str]) -> set[str]:
        """Those of the names that are columns of the accounts file. It is read only if some could be."""
        free = {name for name in names if not (vocabulary.fixed(name) or name in (*WORDS, *PERIODS))}
        accounts = self.accounts if free and vocabulary.family == "job" else None
        return {name for name in free if accounts and name.lower() in accounts.columns}

    def membership(self, vocabulary: Vocabulary, where: Sequence[str]) -> Membership | None:
        if not (self.config.accounts.file and self.account_columns(vocabulary, names_in(where))):
            return None
        accounts = cast(Accounts, self.accounts)
        return Membership(accounts, where, lambda: self.values_of(accounts.field))

    def values_of(self, field: str) -> set[str]:
        """The texts that any job has there, finished or not."""
        if field not in self._values:
            groups = (
                self.select(kind).groups([attribute(self.vocabulary(kind), field)], [(Figure("count"), None)])
                for kind in ("history", "job")
            )
            self._values[field] = {value for each in groups for value, _ in each if isinstance(value, str)}
        return self._values[field]

    def at_one_moment(self) -> AbstractContextManager[None]:
        """For an answer that reads several kinds, and is whole before it is shown."""
        return self.store.at_one_moment() if self.store and not self.source else nullcontext()

    def of_jobs(self, kind: str, ids: Iterable[str], since: float) -> Selection:
        """At least the records of the jobs with these `GlobalJobId`s. Only a search server is told the ids."""
        found = self.select(kind, within((), since))
        if found.is_local:
            return found
        waiting = iter(ids)
        batches = iter(lambda: tuple(islice(waiting, IDS_AT_ONCE)), ())
        return found.in_parts([Condition("GlobalJobId", "in", batch) for batch in batches])

    def in_history(self, jobs: Sequence[Ad], since: float) -> set[str]:
        """The `GlobalJobId`s of those that have a record. They were in the queue at that time."""
        if not (ids := tuple({name for job in jobs if (name := text(job, "GlobalJobId"))})):
            return set()
        records = self.of_jobs("history", ids, since - 86400)
        own = records.narrowed(Condition("GlobalJobId", "in", ids)) if records.is_local else records
        return {record["GlobalJobId"] for record in own.documents(["GlobalJobId"])}

    def ended_in_queue(self, jobs: Selection) -> list[Ad]:
        """Those that have ended and have no record yet, as `leave_in_queue` keeps them, each dated as its record."""
        found = list(jobs.narrowed(Condition("JobStatus", "in", (COMPLETED, REMOVED))).documents())
        recorded = self.in_history(found, min(map(filing_time, found), default=0))
        return [job | {"@timestamp": iso(filing_time(job))} for job in found if job["key"] not in recorded]

    def coverage(
        self,
        kind: str,
        since: float = 0,
        until: float = LAST_DATE,
        is_asked: IsAsked = lambda pool, schedd: True,
        *,
        is_optional: bool = False,
        reach: Reach | None = None,
    ) -> Coverage:
        """Of the ads of this kind. Ask once a source is read, but before the store is, which may catch up meanwhile."""
        if not self.is_stored(kind):
            return Coverage((), [each for each in self._doubts if each.kind in ("", kind)])
        if self.store is None:
            absent = Doubt("incomplete", kind, "", "", f"the {kind} records", "nothing is stored")
            return Coverage((), [] if is_optional else [absent])
        return coverage_of(
            self.store, Scope(kind, self.pools, since, until, self.zone, is_asked, is_optional, reach)
        )

    def coverage_of_runs(self, since: float, until: float, is_asked: IsAsked, reach: Reach) -> Coverage:
        """Of the history, and of the queues that are read: they have the jobs that run, or have ended and stay."""
        queues = self.coverage("job", since, until, is_asked)
        of_that_time = queues.only(lambda doubt: bool(doubt.schedd) and doubt.since < until)
        return joined([self.coverage("history", since, until, is_asked, reach=reach), of_that_time])

    def each_pool(self, work: Callable[[str], T]) -> list[T]:
        """In parallel. Raises UnavailableError if none answers; otherwise those that fail become doubts."""
        threads, results, errors = ThreadPoolExecutor(len(self.ads.pools) or 1), [], []
        try:
            for pool, answer in [(pool, threads.submit(work, pool)) for pool in self.ads.pools]:
                try:
                    results.append(answer.result())
                except UnavailableError as error:
                    errors.append(f"pool {pool}: {error}")
                    self._doubts[Doubt("incomplete", "", pool, "", f"pool {pool}", str(error))] = None
        finally:
            # After Ctrl-C the threads end only when their workers do.
            threads.shutdown(wait=False)
        if errors and not results:
            raise UnavailableError("; ".join(errors))
        self.has_failed |= bool(errors)
        return results

    def read_all(self, kind: str, attributes: Sequence[str] = (), constraint: str = "") -> list[PoolAds]:
        return self.each_pool(lambda pool: self.read(pool, kind, attributes, constraint))

    def load(self, kind: str, attributes: Sequence[str] = (), constraint: str = "") -> None:
        """Reads the source for `select`, which otherwise reads whole ads."""
        found = (with_groups(self.ads, each) for each in self.read_all(kind, attributes, constraint))
        made = (document for each in found for document in documents_of(each, self.config, self._fitter))
        self._at_hand[kind] = Segments().plus(made)

    def read(self, pool: str, kind: str, attributes: Sequence[str] = (), constraint: str = "") -> PoolAds:
        """What is alive, as ads."""
        found = (self.source or self._stored).read(pool, kind, attributes, constraint)
        if found.doubt:
            self._doubts[Doubt("incomplete", kind, pool, "", f"pool {pool}", found.doubt)] = None
        self.has_failed |= bool(found.missing)
        return found

    def parent_slots(self, pool: str, attributes: Sequence[str]) -> PoolAds:
        """Without the dynamic slots that are claimed, which are most of a busy pool."""
        if self.source:
            return self.read(pool, "slot", attributes, 'SlotType =!= "Dynamic" || State =!= "Claimed"')
        claimed = AllOf((Condition("SlotType", "is", "Dynamic"), Condition("State", "is", "Claimed")))
        return self._stored.read(pool, "slot", attributes, tests=[Not(claimed)])

    @cached_property
    def now(self) -> int:
        """One time for all the parts of an answer."""
        return int(clock.now())

    @cached_property
    def accounts(self) -> Accounts | None:
        """Read anew for each question, so that a correction holds for the past."""
        return read_accounts(self.config.accounts, self.config.zone) if self.config.accounts.file else None

    @cached_property
    def hosts(self) -> dict[str, Entry]:
        """The host map, by the names of the schedds and of their machines, in lower case."""
        entries = stored_entries(self.store, self.config.hostmap).values() if self.store else ()
        return {name.lower(): entry for entry in entries for name in (entry.machine, *entry.names)}

    @cached_property
    def ads(self) -> AdSource:
        """Raises UsageError for a pool of which nothing is stored."""
        return self.source or self._stored.of_pools(self.pools)

    @cached_property
    def _stored(self) -> StoredAds:
        assert self.store is not None
        return StoredAds(self.store, self.config)

    @cached_property
    def _stored_fields(self) -> Fields:
        return Fields(self.store, self.config.index)

    def _fields_of(self, kind: str) -> Fields:
        """Reads the source first, since a name is known only once an ad has had it."""
        if self.source is None or self.is_stored(kind):
            return self._stored_fields
        if kind not in self._at_hand:
            self.load(kind)
        return self._fitter.fields
