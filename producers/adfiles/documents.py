"""Turns what `query` prints, or a search server holds, back into the ads that it was made from."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from condorbus.common.ads.catalogue import ATTRIBUTES
from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad, text
from condorbus.common.classad import language
from condorbus.common.classad.raw import MAX_DEPTH, RawAd, expression, is_expression
from condorbus.common.errors import RejectedError

from . import adstash
from .entries import Entry, Problem

_OURS = {name.lower() for name in OWN_FIELDS}
_SERVERS = re.compile(r"_[a-z_]*")
_OF_A_HIT = ("sort", "found", "fields", "highlight", "matched_queries")
_WELL_KNOWN_TEXTS = frozenset(f"{each.name}_EXPR" for each in ATTRIBUTES.values())
# The fields that a job's document shares with condor_adstash, and the attributes that they come from.
_COMPATIBLE = {
    "RecordTime": ("CompletionDate", "EpochWriteDate", "EnteredCurrentStatus"),
    "ScheddName": ("GlobalJobId",),
    "StartdSlot": ("RemoteHost", "LastRemoteHost"),
    "StartdName": ("RemoteHost", "LastRemoteHost"),
    "Status": ("JobStatus",),
    "Universe": ("JobUniverse",),
}


def from_json(entry: Entry) -> Iterator[Entry | Problem]:
    """The ads in a JSON object, which may be a search server's answer, or one of its hits."""
    found = None if "MyType" in entry.raw else entry.raw.get("hits")
    hits = found.get("hits") if isinstance(found, dict) else None
    for hit in hits if isinstance(hits, list) else [entry.raw]:
        document = _unwrapped(hit) if isinstance(hit, dict) else None
        if not isinstance(document, dict):
            yield Problem(entry.line, "this hit of a search server has no document in `_source`")
        elif adstash.has_written(document):
            ad = adstash.restored(entry._replace(raw=document))
            yield ad._replace(raw=_with_expressions(ad.raw, 0))
        else:
            yield _restored(entry._replace(raw=document))


def _unwrapped(hit: RawAd) -> object:
    """An ad may have an attribute named `_source` too, but has others beside it."""
    is_hit = ("_source" in hit or "_index" in hit) and all(n.startswith("_") or n in _OF_A_HIT for n in hit)
    return hit.get("_source") if is_hit else hit


def _restored(entry: Entry) -> Entry | Problem:
    """An ad that HTCondor wrote stays as it is, even if it has an attribute named `Foo_EXPR`."""
    document, name = entry.raw, text(entry.raw, "kind")
    has_our_fields = "@timestamp" in document or ("pool" in document and name in KINDS)
    # With --columns, the only sign may be a name such as Requirements_EXPR.
    if not has_our_fields and (
        document.keys().isdisjoint(_WELL_KNOWN_TEXTS) or any(map(is_expression, document.values()))
    ):
        return entry
    if name and (name not in KINDS or KINDS[name].made) and "pool" in document:
        return Problem(entry.line, "this is an event or a summary of condorbus, not an ad")
    kind = KINDS.get(name or "")
    raw = {name: value for name, value in document.items() if name not in OWN_FIELDS and value is not None}
    if kind and kind.family == "job":
        for field, sources in _COMPATIBLE.items():
            # A transfer's schedd is the one that was asked, or that of the records beside it.
            if not raw.keys().isdisjoint(sources) and (kind.name, field) != ("transfer", "ScheddName"):
                raw.pop(field, None)
    for companion in [name for name in raw if name.endswith(("_AD", "_STRING", "_NUMBER"))]:
        _put_back(raw, companion)
    return entry._replace(raw=_with_expressions(raw, 0), document=document, kind=kind)


def _put_back(raw: RawAd, companion: str) -> None:
    """Only where the store must have made the name. A lone `Foo_STRING` could be the ad's own."""
    stem, _, suffix = companion.rpartition("_")
    if suffix == "AD":
        is_ours = stem.lower() in _OURS or (bool(_SERVERS.fullmatch(stem.lower())) and "_condor" not in stem)
    elif suffix == "STRING":
        is_ours = stem.lower() in ATTRIBUTES and stem not in raw
    else:
        number = raw[companion]
        is_ours = type(number) in (int, float) and raw.get(stem) == number
        if type(number) in (int, float) and stem not in raw and raw.get(f"{stem}_STRING") == str(number):
            is_ours = bool(raw.pop(f"{stem}_STRING"))
    if is_ours and companion in raw:
        raw[stem] = raw.pop(companion)


def _with_expressions(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH or not isinstance(value, list | dict):
        return value
    if isinstance(value, list):
        return [_with_expressions(item, depth + 1) for item in value]
    raw: Ad = {name: _with_expressions(item, depth + 1) for name, item in value.items()}
    for name in [name for name in raw if name.endswith("_EXPR") and isinstance(raw[name], str)]:
        # Text that was cut is no expression any more, and stays text.
        with suppress(RejectedError):
            parsed = language.parse_value(written := value[name])
            # The text keeps its spelling, unless it could end in a comment.
            raw[name[:-5]] = expression(written) if is_expression(parsed) and "//" not in written else parsed
            del raw[name]
            if f"{name}_AD" in raw:
                raw[name] = raw.pop(f"{name}_AD")
    return raw
