"""The one way from an ad to its document: the ad, the fields derived from it, and ours."""

from collections.abc import Callable, Iterator, Sequence

from condorbus.common.ads.derived import OWN_FIELDS, Groups, job_id, slot_fields
from condorbus.common.ads.holds import hold_fields
from condorbus.common.ads.jobevents import EVENT_FIELDS
from condorbus.common.ads.jobs import filing_time
from condorbus.common.ads.kinds import KINDS, Kind
from condorbus.common.ads.values import Ad
from condorbus.common.errors import RejectedError
from condorbus.common.messages.message import Message
from condorbus.common.system import clock
from condorbus.common.units import iso

from .fields import fits
from .fitting import Fitter
from .jobfields import compatible_fields, job_fields

PART = 40
"""So many documents are built at a time: few enough to stay in the processor's cache until they are encoded."""


def kind_of(message: Message) -> Kind:
    kind = KINDS.get(message.kind)
    if kind is None or kind.record != (message.stream == "record"):
        raise RejectedError(f"this release knows no {message.stream} of the kind {message.kind!r}")
    return kind


def derived_fields(kind: Kind, ad: Ad, observed_at: float, groups: Groups) -> Ad:
    if kind.family == "job":
        # A long read comes to records that were written after it began.
        now = max(observed_at, clock.now()) if kind.record else observed_at
        fields = job_fields(ad, kind.name, now, groups) | hold_fields(ad)
        if name := job_id(ad):
            fields["job_id"] = name
        return fields
    return slot_fields(ad, groups) if kind.family == "slot" else {}


def documents(
    message: Message,
    fitter: Fitter,
    groups: Groups,
    index_of: Callable[[int], str] = lambda _: "",
    positions: Sequence[int] | None = None,
) -> Iterator[Ad]:
    """For the message's ads, or those at `positions`. `index_of` a position is where its fields get mapped."""
    kind = kind_of(message)
    positions = range(len(message.ads)) if positions is None else positions
    shared: Ad = {"pool": message.pool, "origin": message.origin, "kind": kind.name}
    shared |= {} if kind.record else {"@timestamp": iso(message.observed_at), "scope": message.scope}
    shared |= {"partial": True} if kind.record and message.lean else {}
    for start in range(0, len(positions), PART):
        part = positions[start : start + PART]
        ads = [message.ads[at] for at in part]
        if kind.family == "job":
            ads = [ad | compatible_fields(ad, message.scope if kind.daemon == "schedd" else "") for ad in ads]
        attributes = list(map(_attributes_of_event, ads)) if kind.made else ads
        fitted = fitter.fit(attributes, set(map(index_of, part)), attributes if kind.made else message.ads)
        for at, ad, document in zip(part, ads, fitted, strict=True):
            document.update(shared, key=message.keys[at])
            if kind.record:
                document["@timestamp"] = iso(filing_time(ad))
            if kind.made:
                document.update(
                    {n: ad[n] for n, form in EVENT_FIELDS.items() if n in ad and fits(form, ad[n])}
                )
            document.update(derived_fields(kind, ad, message.observed_at, groups))
            yield document


def _attributes_of_event(row: Ad) -> Ad:
    return {name: value for name, value in row.items() if name not in EVENT_FIELDS and name not in OWN_FIELDS}
