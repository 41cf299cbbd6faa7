"""The rows of a question that lists ads, and the columns that suit them."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo

from condorbus.common.ads.values import Ad
from condorbus.common.errors import UsageError
from condorbus.consumers.engine.language.vocabulary import Vocabulary
from condorbus.consumers.engine.selection import Selection
from condorbus.consumers.engine.terms import MAX_TERMS, Term, attribute, figures_in
from condorbus.consumers.store.aggregates import Order, keys_of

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
}
_EXPLAINING = {
    ("Status", "Held"): "HoldReason",
    ("Status", "Running"): "StartdName",
    ("Outcome", "failed"): "ExitCode ExitSignal StartdName",
    ("Outcome", "removed"): "RemoveReason",
}
"""The columns to add where most rows have this value."""
_IMPLIED = ("ClusterId", "ProcId", "GlobalJobId", "JobStatus", "key")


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
    def __init__(
        self, question: QueryOptions, vocabulary: Vocabulary, zone: tzinfo, *, is_whole: bool
    ) -> None:
        if len(question.sort) > MAX_TERMS or any(
            figures_in(name)[1] and "(" in name for name in question.sort
        ):
            raise UsageError(
                f"without --by, --sort takes attributes and expressions, and at most {MAX_TERMS}"
            )
        self._question = question
        self._order: Order = "newest" if question.is_past else "key"
        columns = {name: attribute(vocabulary, name, zone) for name in question.columns}
        self._columns = {
            name
            if term.evaluation or "." in name or vocabulary.meant_by(name) != name
            else getattr(vocabulary.field(name), "name", name): term
            for name, term in columns.items()
        }
        self.names = list(self._columns)
        self._sort = [
            attribute(vocabulary, each, zone).descending(name[0] == "-")
            for name in question.sort
            for each in (
                ("ClusterId", "ProcId") if name.lstrip("-").lower() == "job_id" else [name.lstrip("-")]
            )
        ]
        self._ties = [
            attribute(vocabulary, key.field).descending(key.descending) for key in keys_of(self._order)
        ]
        self._keeps_all = is_whole
        self._is_whole = (
            is_whole
            or not columns
            or any(
                term.evaluation.may_need_whole if term.evaluation else vocabulary.may_be_spelt_otherwise(name)
                for name, term in columns.items()
            )
        )
        self.terms: list[Term] = [*self._sort, *columns.values()]

    def rows(self, selection: Selection) -> Iterator[Ad]:
        fields = (
            None if self._is_whole else [field for term in self._columns.values() for field in term.fields]
        )
        if self._sort:
            terms = {term.key.field: term for term in reversed([*self._sort, *self._ties])}
            first = [terms[name] for name in dict.fromkeys(t.key.field for t in [*self._sort, *self._ties])]
            found = selection.sorted(fields, first, self._question.stop)
        else:
            found = selection.documents(fields, self._order, self._question.stop)
        if not self._columns:
            return found
        return (
            (each if self._keeps_all else {})
            | {name: term.value(each) for name, term in self._columns.items()}
            for each in found
        )
