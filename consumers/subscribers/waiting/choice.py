"""Which jobs are waited for, in the store and among the events on the bus."""

from collections.abc import Iterator
from typing import NamedTuple

from condorbus.common.ads.jobevents import JOB_EVENT, OF_THE_JOB
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.classad.raw import unparse
from condorbus.common.config.settings import Config, Pool
from condorbus.common.errors import UsageError
from condorbus.common.messages.message import Message
from condorbus.consumers.documents.fields import Fields
from condorbus.consumers.engine.filter import Filter
from condorbus.consumers.engine.handover import stored_selection
from condorbus.consumers.engine.language.meaning import JOB_ID
from condorbus.consumers.engine.language.vocabulary import Vocabulary
from condorbus.consumers.engine.selection import within
from condorbus.consumers.store import Store
from condorbus.consumers.store.indices import patterns_of
from condorbus.consumers.subscribers.messagefilter import MessageFilter

from .jobs import NEEDS

_DERIVED = ("ScheddName", "job_id", "group", "Universe", "pool")


class Choice(NamedTuple):
    ids: tuple[str, ...]
    where: tuple[str, ...]
    schedd: str
    pools: tuple[str, ...]

    def has_schedd(self, name: str) -> bool:
        return self.schedd.lower() in ("", name.lower())


class Chosen:
    """Raises UsageError for a choice that makes no sense."""

    def __init__(self, choice: Choice, config: Config, store: Store) -> None:
        if not (choice.ids or choice.where):
            raise UsageError("say which jobs to wait for: an id such as 1234 or 1234.5, or --where")
        self._store, self._pools = store, choice.pools
        self._tests = [*choice.where]
        if choice.ids:
            self._tests.append(" || ".join(map(_test_of, choice.ids)))
        if choice.schedd:
            self._tests.append(f"ScheddName == {unparse(choice.schedd)}")
        self._fields, self._zone = Fields(store, config.index), config.zone
        _check_names(self._filter(JOB_EVENT).names, config)
        self._of_messages = MessageFilter(self._tests, config)

    def stored(self, kind: str) -> Iterator[Ad]:
        pattern = patterns_of(KINDS[kind])[0]
        return stored_selection(self._filter(kind), within(self._pools), self._store, pattern).documents(
            NEEDS
        )

    def among(self, events: Message) -> list[Ad]:
        return sifted.ads if (sifted := self._of_messages.apply(events)) else []

    def _filter(self, kind: str) -> Filter:
        return Filter(Vocabulary(kind, self._fields), self._tests, zone=self._zone)


def _test_of(job_id: str) -> str:
    """A DAG's id stands for its nodes too. A cluster's first job shows whether its number was given out again."""
    if not (found := JOB_ID.fullmatch(job_id)):
        raise UsageError(f"{job_id!r} is not a job's id, such as 1234 or 1234.5; for a query use --where")
    cluster, proc = int(found[1]), found[2]
    own = f"ClusterId == {cluster}" + (f" && (ProcId == {int(proc)} || ProcId == 0)" if proc else "")
    return own if proc and int(proc) else f"{own} || DAGManJobId == {cluster}"


def _check_names(names: list[str], config: Config) -> None:
    """A query must find a job from its first event to its last, so it may name only what all of them repeat."""
    kind = KINDS[JOB_EVENT]
    projections = (config.reading(pool, kind).projection for pool in config.pools.values() or [Pool()])
    extra = [name for projection in projections for name in projection if name not in kind.needs]
    known = {name.lower() for name in (*OF_THE_JOB, *_DERIVED, *extra)}
    for name in names:
        if name.lower() not in known:
            raise UsageError(
                f"wait cannot choose jobs by {name}, since not every job event has it. Use such as Owner,"
                " JobBatchName, ProjectName or QDate, or add an attribute of your own to `ads.job_event.extra`"
            )
