"""The rows of a question that lists ads, and the columns that suit them."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo
from typing import Any

from condorbus.common.ads.values import Ad
from condorbus.common.errors import UsageError
from condorbus.consumers.engine.language.vocabulary import Vocabulary
from condorbus.consumers.engine.selection import Selection
from condorbus.consumers.engine.terms import MAX_TERMS, Term, attribute, figures_in
from condorbus.consumers.store.aggregates import TIME, keys_of

from .options import QueryOptions

_JOB = "ScheddName job_id Owner"
_COLUMNS = {
    "slot": "Name State Cpus Memory GPUs RemoteOwner",
    "startd": "Name TotalCpus TotalMemory TotalGPUs OpSysAndVer",
    "schedd": "Name TotalRunningJobs TotalIdleJobs TotalHeldJobs",
    "submitter": "Name ScheddName RunningJobs IdleJobs HeldJobs",
    "accounting": "Name Priority ResourcesUsed WeightedAccumulatedUsage",
    "generic": "MyType Name Machine",
    "job": f"{_JOB} Status WallClockHr",
    "history": f"@timestamp {_JOB} Outcome CoreHr",
    "epoch": f"@timestamp {_JOB} StartdName WallClockHr",
    "startd_history": f"@timestamp {_JOB} StartdName WallClockHr",
    "job_event": f"@timestamp {_JOB} event StartdName Outcome",
    "transfer": "@timestamp job_id TransferClass TransferUrl TransferSuccess",
    "events": "@timestamp kind ad_kind scope ok ads error",
    "summary": "@timestamp kind by key cpus claimed_cpus idle running held",
}
_EXPLAINING = {
    ("Status", "Held"): "HoldReason",
    ("Status", "Running"): "StartdName",
    ("Outcome", "failed"): "ExitCode ExitSignal StartdName",
    ("Outcome", "removed"): "RemoveReason",
}
"""The columns to add where most rows have this value."""
_IMPLIED = ("ClusterId", "ProcId", "GlobalJobId", "JobStatus", "key")
_LINKED_BY = ("pool", "kind", "key", "scope", "job_id", "ScheddName", "QDate")
_TELLING_APART = {"events": "@timestamp pool key kind", "summary": "@timestamp pool kind by key"}
"""The usual order, where the time, the pool and the key can be the same in two rows."""


def usual_columns(kind: str, asked_about: Sequence[str] = (), rows: Sequence[Ad] | None = None) -> list[str]:
    """Those of the kind, those that the question names, and those that explain these rows, or any rows."""
    more = [
        name
        for (field, value), names in _EXPLAINING.items()
        if rows is None or 2 * sum(row.get(field) == value for row in rows) > len(rows)
        for name in names.split()
        if rows is None or any(name in row for row in rows)
    ]
    own = _COLUMNS.get(kind, "Name Machine MyAddress").split()
    return list(dict.fromkeys(["pool", *own, *[n for n in asked_about if n not in _IMPLIED][:4], *more]))


class Listing:
    """`tested` are the attributes in its filter."""

    def __init__(
        self, question: QueryOptions, vocabulary: Vocabulary, zone: tzinfo, tested: Sequence[str]
    ) -> None:
        if len(question.sort) > MAX_TERMS or any(
            figures_in(name)[1] and "(" in name for name in question.sort
        ):
            raise UsageError(
                f"without --by, --sort takes attributes and expressions, and at most {MAX_TERMS}"
            )
        self._question = question
        columns = {name: attribute(vocabulary, name, zone) for name in question.columns}
        self._columns = {
            name
            if term.evaluation or "." in name or vocabulary.meant_by(name) != name
            else getattr(vocabulary.field(name), "name", name): term
            for name, term in columns.items()
        }
        self.names = list(self._columns)
        sort = [
            attribute(vocabulary, each, zone).descending(name[0] == "-")
            for name in question.sort
            for each in (
                ("ClusterId", "ProcId") if name.lstrip("-").lower() == "job_id" else [name.lstrip("-")]
            )
        ]
        self.terms: list[Term] = [*sort, *columns.values()]
        usual = [key.field for key in keys_of("newest" if question.is_past else "key")]
        ties = _TELLING_APART.get(question.kind, "").split() or usual
        order: dict[str, Term] = {}
        for term in (*sort, *(attribute(vocabulary, name).descending(name == TIME.field) for name in ties)):
            order.setdefault(term.key.field, term)
        self._order = list(order.values())
        question.check_after([term.key for term in self._order])
        # A page also needs its last row's sort key.
        needed = [*columns.values(), *(self._order if question.limit else ())]
        fields = [field for term in needed for field in term.fields]
        if question.shown_in:
            asked_about = list(dict.fromkeys([*tested, *(name for t in self.terms for name in t.names)]))
            fields += [*_LINKED_BY, *(() if columns else usual_columns(question.kind, asked_about))]
        is_whole = not (columns or question.shown_in) or any(
            t.evaluation.may_need_whole if t.evaluation else vocabulary.may_be_spelt_otherwise(t.fields[0])
            for t in needed
        )
        self._fields = None if is_whole else list(dict.fromkeys(fields))

    def rows(self, selection: Selection) -> Iterator[tuple[Ad, Ad]]:
        """Each with what `sort_key` takes."""
        question, columns = self._question, self._columns
        for each in selection.sorted(self._fields, self._order, question.stop, question.after):
            own = {name: term.value(each) for name, term in columns.items()}
            yield (each | own if question.shown_in == "page" else own) if columns else each, each

    def sort_key(self, document: Ad) -> tuple[Any, ...]:
        return tuple(term.value(document) for term in self._order)
