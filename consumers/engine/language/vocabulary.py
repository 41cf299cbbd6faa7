"""What the names in a question stand for in the documents of one kind."""

import difflib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

from condorbus.common.ads.catalogue import ATTRIBUTES
from condorbus.common.ads.derived import OWN_FIELDS, WORDS
from condorbus.common.ads.jobevents import EVENT_FIELDS, JOB_EVENT
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.messages.events import Expiry, Gap, Poll
from condorbus.consumers.documents.fields import Field, Fields, fits, safe_name
from condorbus.consumers.store.indices import PIPELINE_FIELDS
from condorbus.consumers.store.rows import types_in
from condorbus.consumers.store.search.mappings import GROUPS
from condorbus.consumers.summaries.tallies import SUMMARISED, summarise

SUMMARY = "summary"
_OWN = {name.lower(): Field(name, kind) for name, kind in OWN_FIELDS.items()}
_OF_JOB_EVENTS = {name: Field(name, kind) for name, kind in EVENT_FIELDS.items()}
_OF_ROWS = {name: Field(name, kind) for name, kind in PIPELINE_FIELDS.items()}
_OF_EVENTS = {name for row in (Poll, Gap, Expiry) for name in row.__struct_fields__}


@cache
def _of_summaries() -> dict[str, Field]:
    """The summaries of an ad that has every figure show their names."""
    ad = {"Cpus": 1, "GPUs": 1, "MaxJobsRunning": 1, "RecentDaemonCoreDutyCycle": 0}
    rows = [row for kind in SUMMARISED for row in summarise(kind, [ad])]
    types = types_in([*rows, {"observed_at": 0, "example": "", "missing": []}])
    return {name: Field(name, kind) for name, kind in types.items()} | _OF_ROWS


class Vocabulary:
    """Any other kind than one of `KINDS` is that of the pipeline's own rows, such as events and summaries."""

    def __init__(self, kind: str, fields: Fields) -> None:
        self.kind = kind
        self.family = KINDS[kind].family if kind in KINDS else ""
        self._fields = fields
        self._own = _OWN | _OF_JOB_EVENTS if kind == JOB_EVENT else _OWN
        self._of_rows = _of_summaries() if kind == SUMMARY else _OF_ROWS

    def meant_by(self, word: str) -> str:
        """Our words are in lower case, so `User` is still the attribute. Two are ours whatever a site's ads have."""
        if self.kind == SUMMARY and word.endswith("cores"):
            return word.replace("cores", "cpus")
        if word in ("user", "resource"):
            return WORDS[word] if self.family in ("job", "slot") else word
        is_taken = self._fields.find(word) and self._fields.is_custom(word)
        return WORDS.get(word, word) if self.family == "job" and not is_taken else word

    def field(self, name: str) -> Field | None:
        """For a name in any letter case. None for one that no document has been seen with."""
        if not self.family:
            return self._of_rows.get(name.lower())
        return self._own.get(name.lower()) or self._fields.find(safe_name(name))

    def spelt(self, name: str) -> str:
        if field := self.field(name):
            return field.name
        return safe_name(name) if self.family else name.lower()

    def fixed(self, name: str) -> Field | None:
        """Only one whose type does not depend on which ads have been seen."""
        return (
            self.field(name)
            if not self.family or name.lower() in self._own or name.lower() in ATTRIBUTES
            else None
        )

    def is_catalogued(self, name: str) -> bool:
        known = ATTRIBUTES.get(name.lower())
        return known is not None and known.group in GROUPS.get(self.family, ())

    def is_known(self, name: str) -> bool:
        return self.field(name) is not None or bool(self.stand_ins(name)) or name in _OF_EVENTS

    def is_searchable(self, name: str) -> bool:
        """In all documents: a name that was promoted is not, in those from before."""
        field = self.field(name)
        return field is not None and field.indexed and field.reason != "promoted" and field.type != "object"

    def may_be_spelt_otherwise(self, name: str) -> bool:
        return bool(self.family) and self._fields.is_full and self.field(name) is None

    def stand_ins(self, name: str) -> list[str]:
        """The fields that some documents have in its place, since its value did not fit or is not known."""
        if not self.family or name.lower() in self._own:
            return []
        found = [self._fields.find(f"{name}{ending}") for ending in ("_NUMBER", "_STRING", "_EXPR")]
        return [
            each.name
            for each in found
            if each and (each.reason == "companion" or each.name.endswith("_EXPR"))
        ]

    def value(self, document: Ad, name: str) -> Any:
        """As the ad had it, as far as the document tells."""
        if (found := document.get(name)) is not None:
            return found
        if self.may_be_spelt_otherwise(name):
            return next((value for each, value in document.items() if each.lower() == name.lower()), None)
        for each in self.stand_ins(name):
            if each in document and not each.endswith("_EXPR"):
                return self._unfitted(name, document[each])
        return None

    def nearest(self, name: str, likely: Iterable[str]) -> str | None:
        """Another name like it: one of the `likely` if there is such."""
        known = [
            *(each.name for each in self._own.values()),
            *(each.name for each in ATTRIBUTES.values() if self.is_catalogued(each.name)),
        ]
        for names in (likely, known if self.family else [*self._of_rows, *_OF_EVENTS]):
            spellings = {each.lower(): each for each in names if each.lower() != name.lower()}
            if close := difflib.get_close_matches(name.lower(), spellings, 1, 0.7):
                return spellings[close[0]]
        return None

    def _unfitted(self, name: str, text: Any) -> Any:
        """`"8"` for a number was text, since 8 would have fitted. `"1"` for a boolean most likely was not."""
        field = self.field(name)
        with suppress(msgspec.DecodeError, TypeError, RecursionError):
            value = msgspec.json.decode(text)
            if field and value is not None and type(value) is not str and not fits(field.type, value):
                return value
        return text
