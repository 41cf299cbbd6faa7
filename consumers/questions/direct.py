"""Summaries and documents from ads that were just read, by the same functions as the consumers use."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

import msgspec

from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.source import AdSource, PoolAds
from condorbus.common.ads.values import Ad
from condorbus.common.config.settings import Config
from condorbus.common.errors import UnavailableError
from condorbus.common.messages.message import Message
from condorbus.consumers.documents.builder import documents
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.reports import fairshare
from condorbus.consumers.reports.tallies import SUMMARISED, summarise

from .accounting import accounts
from .answer import Answer
from .language.tree import conjuncts
from .question import Question
from .selection import within

_ENDING = re.compile(r"(_AD|_STRING|_NUMBER)+$", re.IGNORECASE)
_HEAD = re.compile(r"(\w+)\.")
_NAMING_GROUPS = {
    "accounting": ("Name", "IsAccountingGroup"),
    "job": ("AccountingGroup", "AcctGroup", "AcctGroupUser", "Owner"),
}


def with_groups(source: AdSource, found: PoolAds, *, jobs: bool = False) -> PoolAds:
    """Where an ad's group is in doubt, it asks the accounting ads. Queues are asked only for `jobs`."""
    if not all(map(found.groups.is_sure, found.ads)):
        for kind in ("accounting", "job") if jobs or source.origin != "pool" else ("accounting",):
            with suppress(UnavailableError):
                found.groups.learn(kind, source.read(found.pool, kind, _NAMING_GROUPS[kind]).ads)
    return found


def what_to_read(question: Question, config: Config, usual: list[str]) -> tuple[Sequence[str], str]:
    """The attributes and the constraint that it needs of a daemon. No attributes mean whole ads.

    `usual` are the columns that are shown where the question names none.
    """
    kind = KINDS[question.kind]
    answer = Answer(question, config)
    evaluation, tests = answer.filter.evaluation, conjuncts(answer.filter.tree)
    wanted = [*answer.asked_about, *evaluation.fields, *usual, *kind.key]
    attributes = [name for name in wanted if name not in OWN_FIELDS]
    attributes += [base for name in attributes if (base := _ENDING.sub("", name)) != name]
    # To a name that is not known yet, `_AD` has been added for a dot that may also lead into a nested ad.
    attributes += [
        head
        for name in (*question.by, *question.show, *question.sort, *question.columns)
        for head in _HEAD.findall(name)
    ]
    if kind.family == "job" or {"group", "site", "gpu_model"} & set(wanted):
        attributes += kind.needs if kind.family == "job" else SUMMARISED["slot"]
    is_whole = evaluation.is_unbounded or not (usual or question.columns or question.is_grouped)
    # Generic ads come from a search of the whole collector, so it is told which type is wanted.
    types = [
        getattr(test.parts[1].value, "text", test.parts[1].value)
        for test in tests
        if kind.name == "generic"
        and test.op in ("=", "==")
        and [test.parts[0].value, test.parts[1].op] == ["MyType", "value"]
    ]
    constraint = " && ".join(
        f'MyType == "{each}"' for each in types if re.fullmatch(r"\w+", str(each), re.ASCII)
    )
    return () if is_whole else [name for name in attributes if name.isidentifier()], constraint


def answer_at_hand(question: Question, config: Config, source: AdSource, found: list[PoolAds]) -> Answer:
    fitter = Fitter(None, config.index)
    made = [made for each in found for made in documents_of(with_groups(source, each), config, fitter)]
    return Answer(question, config, None, made, fitter.fields)


def summary_rows(found: PoolAds) -> list[Ad]:
    rows = summarise(found.kind, found.ads, found.observed_at, found.groups, found.factories)
    if found.kind == "job":
        rows[0]["missing"] = found.missing
    shared = {"pool": found.pool, "kind": f"{found.kind}s", "complete": not found.doubt}
    return [shared | {"observed_at": found.observed_at} | row for row in rows]


def history_rows(
    found: PoolAds, config: Config, dimensions: tuple[str, ...], since: float, until: float
) -> list[Ad]:
    rows = accounts(
        dimensions,
        within((), since, until),
        at_hand=list(documents_of(found, config, Fitter(None, config.index))),
    )
    shared = {"pool": found.pool, "kind": "history", "complete": not found.doubt}
    return [shared | row for row in rows.get(found.pool, [])]


def documents_of(found: PoolAds, config: Config, fitter: Fitter) -> Iterator[Ad]:
    """Those that the indexer would make, had these ads been published."""
    stream = "record" if KINDS[found.kind].record else "snapshot"
    header = Message(
        stream=stream, pool=found.pool, kind=found.kind, origin=config.origin, observed_at=found.observed_at
    )
    for scope, positions in groupby(range(len(found.ads)), found.scopes.__getitem__):
        message = msgspec.structs.replace(header, scope=scope, ads=found.ads, keys=found.keys)
        yield from documents(message, fitter, found.groups, positions=list(positions))


def share_rows(source: AdSource, pool: str) -> list[Ad]:
    """The pool's fair share. It has no rows where there are no accounting ads."""
    accounting, submitters = (source.read(pool, kind, names) for kind, names in fairshare.NEEDS.items())
    shared = {"pool": pool, "kind": fairshare.KIND, "complete": not (accounting.doubt or submitters.doubt)}
    rows = fairshare.Shares(accounting.ads, submitters.ads).rows()
    return [shared | {"observed_at": accounting.observed_at} | row for row in rows]
