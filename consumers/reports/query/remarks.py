"""Sentences on why an answer has less than one might expect."""

from collections.abc import Sequence

from condorbus.common.ads.derived import DERIVED_FIELDS, OWN_FIELDS
from condorbus.common.ads.kinds import DEFAULT_KINDS, KINDS
from condorbus.common.ads.values import project
from condorbus.common.config.settings import Pool
from condorbus.common.messages.events import NOT_KEPT
from condorbus.common.units import ago
from condorbus.consumers.documents.jobfields import COMPATIBLE_FIELDS
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.language.vocabulary import SUMMARY, Vocabulary
from condorbus.consumers.engine.selection import within
from condorbus.consumers.health.freshness import last_polls
from condorbus.consumers.store import Store

from .listing import usual_columns
from .options import QueryOptions


def of_no_ads(question: QueryOptions, store: Store | None, pools: Sequence[str]) -> str:
    kind = question.kind
    of = f" of {', '.join(pools)}" if pools and store else ""
    if store is None:
        when = " of that time" if question.since or question.until else ""
        return f"Nothing matches: no {kind} ads{when} were found."
    polls = last_polls(store, pools)
    own = [last for _, last in polls if kind in (last.poll.ad_kind, "events")]
    if (question.since or question.until) and list(store.search(question.pattern, within(pools), limit=1)):
        why = f"no {kind} record{of} is of that time"
    elif kind == SUMMARY:
        why = f"no summaries{of} are stored. `condorbus run` makes them"
    elif not polls:
        why = (
            f"no {kind} ads{of} are stored, and nothing has been polled. Try `condorbus run`, --pool or --ads"
        )
    elif not own and kind in DEFAULT_KINDS:
        why = f"no poll of {kind} is stored. Unless the producer has just started, add it to its `kinds`"
    elif not own:
        why = f"{kind} is not being read. Add it to the producer's `kinds`; it is not among the default ones"
    elif all(last.poll.reader == NOT_KEPT for last in own):
        why = f"no schedd{of} keeps {kind} records. Set JOB_EPOCH_HISTORY in its HTCondor config"
    elif question.at:
        why = f"no sample of the {kind} ads{of} is within a day of that time"
    elif failed := [last for last in own if not last.poll.ok]:
        why = f"no {kind} ads{of} are stored, and their last poll failed: {failed[0].poll.error}"
    else:
        why = f"no {kind} ads{of} are stored. They were last polled {ago(max(last.observed_at for last in own))}"
    return f"Nothing matches: {why}."


def of_absent(vocabulary: Vocabulary, name: str, why_not_kept: str, *, is_tested: bool) -> str:
    has_none = f"No {vocabulary.kind} ad has {name}"
    if name in DERIVED_FIELDS:
        return f"{has_none}."
    nearest = vocabulary.nearest(name, usual_columns(vocabulary.kind, (), []))
    if nearest and not vocabulary.is_catalogued(name):
        otherwise = f" Otherwise, {name} {why_not_kept}" if why_not_kept else ""
        return f"{has_none}; did you mean {nearest}?{otherwise}"
    if why_not_kept:
        return f"{has_none}. It {why_not_kept}"
    may_be_text = is_tested and not vocabulary.is_known(name)
    return f'{has_none}. If it is text, write "{name}" in double quotes.' if may_be_text else f"{has_none}."


def why_not_kept(question: QueryOptions, data: Dataset, name: str) -> str:
    """The end of a sentence. Empty unless the store has ads of that kind in a form that leaves the attribute out."""
    if (kind := KINDS.get(question.kind)) is None or name in (*OWN_FIELDS, *COMPATIBLE_FIELDS):
        return ""
    for pool in _pools(data):
        reading = data.config.reading(pool, kind)
        if project({name: None}, reading.projection):
            continue
        if kind.made:
            return f"is not among the attributes of events; the config's `ads.{kind.name}.extra` adds it."
        if not reading.lean:
            return f"is not kept for {kind.name}: the config's `projection` leaves it out."
        if question.at:
            return "is not kept in samples, which are lean."
    return ""


def of_lean_ads(question: QueryOptions, data: Dataset, names: Sequence[str]) -> str:
    """What to say if any of the ads is stored in lean form. Empty if that form has all these attributes."""
    if (kind := KINDS.get(question.kind)) is None or not kind.lean or question.at:
        return ""
    added = [data.config.reading(pool, kind).projection for pool in _pools(data)]
    lacking = [
        name
        for name in names
        if name not in (*OWN_FIELDS, *COMPATIBLE_FIELDS)
        and not all(project({name: None}, (*kind.lean, *each)) for each in added)
    ]
    remedy = (
        f"A producer with {kind.name} in its `kinds` stores whole ones"
        if kind.record
        else "Whole ads follow each poll, and --pool NAME=HOST asks the pool now"
    )
    lean = f"The {kind.name} ads with partial=true are stored in lean form, without {', '.join(lacking)}"
    return f"{lean}, so the answer may be wrong for them. {remedy}." if lacking else ""


def _pools(data: Dataset) -> list[Pool]:
    known = data.config.pools
    return [known[name] for name in data.pools or known if name in known] or [Pool()]
