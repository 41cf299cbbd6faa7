"""The one conversion from an ad as written to the plain ad that travels on the bus."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec

from condorbus.common.ads.catalogue import ATTRIBUTES, spelling
from condorbus.common.ads.kinds import Family
from condorbus.common.ads.values import Ad
from condorbus.common.classad.raw import MARK, MAX_DEPTH, UNREAD, RawAd, is_expression, unparse
from condorbus.common.config.settings import Secrets
from condorbus.common.errors import TooCostlyError
from condorbus.common.system.textcache import TextCache
from condorbus.common.units import MIB

from .expressions import MATCHING, Scope, evaluator_of
from .respelling import MAX_NAME, Names
from .secrets import redacted
from .secrets.names import names_of
from .secrets.quotes import unquoted
from .secrets.scrubbing import AS_ZEROS, SPANS, scrub, scrub_arguments, scrub_expression, split_cut

MAX_STRING = 65_536
MAX_ATTRIBUTES = 20_000
MAX_MEMBERS = 200_000
"""Of all lists and nested ads in an ad together."""
MAX_AD_BYTES = 4 * MIB
CUT = "CutAttributes"
_NUMBERS = frozenset({int, float, bool})
_MAX_LISTED = 100
_SHORT = 8192
_MAX_INNOCENT = 2000
_EXPRESSION_TEXTS = TextCache[str, str](lambda raw: scrub_expression(unparse(raw)))


class Converter:
    """Converts the ads of one family. `notes` counts whatever had to be cut."""

    def __init__(self, family: Family, secrets: Secrets, notes: Counter[str] | None = None) -> None:
        self.notes: Counter[str] = Counter() if notes is None else notes
        self._config = secrets
        self._secrets = names_of(secrets)
        self._is_job = family == "job"
        self._evaluator = evaluator_of(family, self._secrets)
        self._names = Names(self._secrets)
        self._cut: list[str] = []
        self._room = MAX_MEMBERS
        self._innocent: set[str] = set()
        """The first short strings that had no secret. Most of them come again in each ad."""

    def convert(self, raw: RawAd) -> Ad:
        self._cut, self._room = [], MAX_MEMBERS
        if len(raw) > MAX_ATTRIBUTES:
            raw = self._fewer(raw)
        raw = unquoted(raw, self._secrets)
        overlong = self._names.learn(raw)
        ad = self._names.respelled(raw)
        for name in overlong:
            ad.pop(name, None)
            self._note_cut(name, "attributes with overlong names dropped")
        scope = Scope(raw, None, self._names.spellings)
        for name, value in [(name, ad.pop(name)) for name in self._needing_work(ad)]:
            self._put(ad, name, value, scope, name, 0)
        if self._cut:
            ad[CUT] = self._cut
        return ad

    def convert_saved(self, raw: RawAd, document: Ad | None) -> Ad:
        """`document` is our own output that `raw` was restored from, if it was.

        Its expressions keep the values that they have there, since it may lack their inputs.
        """
        ad = self.convert(raw)
        if document:
            flat = {name: value for name, value in document.items() if _is_flat(value)}
            kept = redacted(flat, self._config)
            ad |= {name: kept[name] for name in kept if f"{name}_EXPR" in ad and is_expression(raw.get(name))}
        return ad

    def encode(self, ad: Ad) -> bytes:
        """JSON. An ad past the size limit loses its largest attributes, which `CUT` then names."""
        body = msgspec.json.encode(ad)
        if len(body) <= MAX_AD_BYTES:
            return body
        self._cut = ad.pop(CUT) if isinstance(ad.get(CUT), list) else []
        sizes = {name: len(name) + len(msgspec.json.encode(value)) for name, value in ad.items()}
        # A character of a listed name takes up to six bytes.
        excess = len(body) - MAX_AD_BYTES + _MAX_LISTED * (6 * MAX_NAME + 4)
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if excess <= 0:
                break
            excess -= sizes[name]
            del ad[name]
            self._note_cut(name, "attributes of oversized ads dropped")
        ad[CUT] = self._cut
        return msgspec.json.encode(ad)

    def _needing_work(self, ad: Ad) -> list[str]:
        """The attributes that cannot stay as they are. The tests are inline, since every attribute gets them."""
        names, innocent = [], self._innocent
        for name, value in ad.items():
            kind = type(value)
            if kind is int or kind is bool or kind is float or (kind is str and value in innocent):
                continue
            # NUL begins an expression.
            is_text = kind is str and "\0" not in value and len(value) <= _SHORT
            if not is_text or SPANS[value.encode().translate(AS_ZEROS)]:
                names.append(name)
            elif len(innocent) < _MAX_INNOCENT:
                innocent.add(value)
        return names

    def _fewer(self, raw: RawAd) -> RawAd:
        """The well-known attributes stay wherever they stand, since the ad's key is among them."""
        names = sorted(raw, key=lambda name: name.lower() not in ATTRIBUTES)
        for name in names[MAX_ATTRIBUTES:]:
            self._note_cut(name, "attributes past the limit dropped")
        return {name: raw[name] for name in names[:MAX_ATTRIBUTES]}

    def _put(self, ad: Ad, name: str, raw: Any, scope: Scope, top: str, depth: int) -> None:
        if raw == UNREAD:
            self._note_cut(top, "values too large to read dropped")
            return
        if raw.startswith(MARK) if type(raw) is str else _holds_expression(raw, depth):
            if (text_name := f"{name}_EXPR") in ad:
                ad[f"{text_name}_AD"] = ad[text_name]
            ad[text_name] = self._text(raw, top, depth)
            lower = name.lower()
            # What an idle job asks for must be counted, though no slot is at hand.
            alone = self._is_job and not depth and lower.startswith("request")
            try:
                raw = None if lower in MATCHING else self._evaluator.value(raw, scope, alone)
            except TooCostlyError:
                self._note_cut(top, "expressions too costly to evaluate left as text")
                return
        if type(raw) in _NUMBERS:
            ad[name] = raw
        elif raw is not None and (value := self._plain(raw, scope, top, depth)) is not None:
            ad[name] = value

    def _text(self, raw: Any, top: str, depth: int) -> str:
        if type(raw) is not str or len(raw) > MAX_STRING:
            return self._string(unparse(self._without_secrets(raw, depth)), top, scrub_expression)
        return _EXPRESSION_TEXTS[raw]

    def _plain(self, raw: Any, scope: Scope, top: str, depth: int) -> Any:
        if isinstance(raw, str):
            return None if is_expression(raw) else self._string(raw, top)
        if not isinstance(raw, list | dict):
            return raw
        if depth >= MAX_DEPTH:
            self._note_cut(top, "values nested too deeply dropped")
            return None
        if len(raw) > self._room:
            self._note_cut(top, "lists and nested ads past the limit dropped")
            return None
        self._room -= len(raw)
        if isinstance(raw, list):
            if _NUMBERS.issuperset(map(type, raw)):
                return list(raw)
            # Undefined stays as null here: lists such as ChildCpus and ChildRemoteUser match by position.
            return [self._plain(item, scope, top, depth + 1) for item in scrub_arguments(raw)]
        nested: Ad = {}
        if len(raw) > MAX_ATTRIBUTES:
            raw = self._fewer(raw)
        inner = Scope(raw, scope)
        for name, value in raw.items():
            if len(name) > MAX_NAME:
                self._note_cut(top, "attributes with overlong names dropped")
            elif not self._secrets.covers(name, value, nested=True):
                self._put(nested, spelling(name), value, inner, top, depth + 1)
        return nested

    def _without_secrets(self, raw: Any, depth: int) -> Any:
        if not isinstance(raw, list | dict):
            return raw
        if depth >= MAX_DEPTH:
            return None
        if isinstance(raw, list):
            return [self._without_secrets(item, depth + 1) for item in raw]
        return {
            name: self._without_secrets(value, depth + 1)
            for name, value in raw.items()
            if not self._secrets.covers(name, value, nested=True)
        }

    def _string(self, value: str, top: str, clean: Callable[[str], str] = scrub) -> str:
        if len(value) <= MAX_STRING or len(split_cut(value)[0]) <= MAX_STRING:
            return clean(value)
        self._note_cut(top, "long strings cut")
        return f"{clean(value[:MAX_STRING])}[cut from {len(value)} characters]"

    def _note_cut(self, name: str, reason: str) -> None:
        self.notes[reason] += 1
        if len(self._cut) < _MAX_LISTED and name[:MAX_NAME] not in self._cut:
            self._cut.append(name[:MAX_NAME])


def _is_flat(value: Any) -> bool:
    return isinstance(value, int | float) or (type(value) is str and len(value) <= MAX_STRING)


def _holds_expression(raw: Any, depth: int) -> bool:
    """A nested ad has room for its own `_EXPR` attributes. A list has none, so it counts as one expression."""
    if type(raw) is list:
        if depth >= MAX_DEPTH or _NUMBERS.issuperset(map(type, raw)):
            return False
        return any(_holds_expression(item, depth + 1) for item in raw)
    return is_expression(raw)
