"""Turns what condor_adstash has stored back into ads, as far as it kept them."""

import ast
import re
from contextlib import suppress
from typing import Any

from condorbus.common.ads.catalogue import ATTRIBUTES
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad, text
from condorbus.common.classad import language
from condorbus.common.classad.raw import RawAd
from condorbus.common.errors import RejectedError

from .entries import Entry

_ADDED = {"RecordTime", "ScheddName", "StartdSlot", "StartdName", "Status", "Universe"}
_NO_ATTRIBUTES = {*_ADDED, "metadata", "_id", "@timestamp", "@version"}
_KINDS = {"schedd_history": KINDS["history"], "startd_history": KINDS["startd_history"]}
_SPELLINGS = {name.lower(): name for kind in KINDS.values() if kind.family == "job" for name in kind.needs}
_NO_VALUE = {"1", "2", "Value.Error", "Value.Undefined", "Error", "Undefined"}
"""What `_EXPR` has for a plain `error` or `undefined`."""
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]+)?(e[-+][0-9]+)?")
_BOOLEANS = {"True": True, "False": False}
_LONGEST = 256


def has_written(document: Ad) -> bool:
    """Its early releases wrote no `metadata`. Our own documents have its fields too."""
    if "pool" in document and text(document, "kind") in KINDS:
        return False
    return bool(_metadata(document)) or document.keys() >= _ADDED


def restored(entry: Entry) -> Entry:
    """An expression is still text in its `_EXPR`, as in our own documents."""
    document, source = entry.raw, text(_metadata(entry.raw), "condor_adstash_source") or ""
    if "transfer" in source or "FinalAttempt" in document:
        # It splits and rounds them, so they would be stored a second time beside the schedd's own.
        return entry._replace(raw={}, skipped="transfer records of condor_adstash skipped")
    raw: RawAd = {}
    for name, value in document.items():
        # It evaluates `Requirements` with no slot, which makes most of them false.
        if name in _NO_ATTRIBUTES or value is None or (name, value) == ("Requirements", "False"):
            continue
        if not name.endswith(("_EXPR", "_STRING")):
            raw[_SPELLINGS.get(name.lower(), name)] = _typed(name, value)
        elif name.endswith("_STRING"):
            raw[name.removesuffix("_STRING")] = value
        elif str(value) not in _NO_VALUE:
            raw[f"{_SPELLINGS.get(name[:-5].lower(), name[:-5])}_EXPR"] = value
    if "GlobalJobId" not in raw and text(document, "ScheddName") not in (None, "UNKNOWN"):
        raw["ScheddName"] = document["ScheddName"]
    # It reads nothing but histories, whose ads end in a banner.
    return entry._replace(raw=raw, banner="***", kind=_KINDS.get(source))


def _metadata(document: Ad) -> Ad:
    found = document.get("metadata")
    return found if isinstance(found, dict) and any("adstash" in name for name in found) else {}


def _typed(name: str, value: Any) -> Any:
    """An attribute that it does not know gets a name in lower case, and Python's `str` of its value."""
    known = ATTRIBUTES.get(name.lower())
    if known and known.type in ("keyword", "text"):
        return str(value) if type(value) is float else value
    if not isinstance(value, str) or len(value) > _LONGEST or not (known or name.islower()):
        return value
    if found := _NUMBER.fullmatch(value):
        number = float(value) if found[1] or found[2] else int(value)
        # A version such as 1.10 was text.
        return number if str(number) == value else value
    if value.lstrip().startswith("[") and value.endswith("]"):
        with suppress(RejectedError):
            if value.startswith("\n"):
                return language.parse_ad(value)
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            items = ast.literal_eval(value)
            if (
                type(items) is list
                and str(items) == value
                and all(isinstance(n, str | int | float) for n in items)
            ):
                return items
    return _BOOLEANS.get(value, value)
