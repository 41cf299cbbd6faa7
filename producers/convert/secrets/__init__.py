"""Keeps secrets off the bus. `redacted` removes them from an ad that is already converted or stored."""

import re
from collections import ChainMap, defaultdict
from typing import Any

from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.values import Ad
from condorbus.common.classad.raw import expression, names_in, reachable
from condorbus.common.config.settings import Secrets

from .names import SecretNames, names_of
from .quotes import unquoted
from .scrubbing import scrub, scrub_arguments, scrub_expression

_COMPANION = re.compile(r"(?:_EXPR|_STRING|_NUMBER|_AD\d{0,6}){1,4}\Z")


def redacted(document: Ad, secrets: Secrets) -> Ad:
    """A converted ad or a stored document, without what conversion would remove now. Our own fields stay."""
    ad = {name: value for name, value in document.items() if name not in OWN_FIELDS}
    names = names_of(secrets)
    kept = _redacted(unquoted(ad, names), names, ChainMap(), nested=False)
    return {name: kept.get(name, value) for name, value in document.items() if name in kept or name not in ad}


def _redacted(value: Any, names: SecretNames, outer: ChainMap[str, str], *, nested: bool = True) -> Any:
    """`outer` says of each attribute in the ads around this value whether it was kept, changed or dropped."""
    if isinstance(value, list):
        return [_redacted(item, names, outer) for item in scrub_arguments(value)]
    if not isinstance(value, dict):
        return scrub(value) if isinstance(value, str) else value
    stems = {name: _COMPANION.sub("", name) for name in value}
    texts = {name: text for name, text in value.items() if name.endswith("_EXPR") and isinstance(text, str)}
    fates = dict.fromkeys(map(str.lower, stems.values()), "kept")
    for name, item in value.items():
        written = expression(item) if name in texts else item
        if names.covers(stems[name], written, nested=nested):
            fates[stems[name].lower()] = "dropped"
    kept, known = {}, outer.new_child(fates)
    for name, item in value.items():
        stem = stems[name].lower()
        # A real attribute can end as a companion does, so the whole name counts too.
        if fates[stem] != "dropped" and (name == stems[name] or not names.covers(name, item, nested=nested)):
            kept[name] = scrub_expression(item) if name in texts else _redacted(item, names, known)
            if kept[name] != item:
                fates[stem] = "changed"
    users = defaultdict(list)
    for name, text in texts.items():
        for mentioned in names_in(text.lower()):
            users[mentioned].append(stems[name].lower())

    def computed_from(fate: str) -> set[str]:
        """The expressions that refer to an attribute with this fate, directly or through others."""
        direct = [user for name in users if fate_of(name) == fate for user in users[name]]
        return reachable(direct, lambda name: users.get(name, ()))

    def fate_of(name: str) -> str:
        return known.get(name) or ("dropped" if names.covers(name, nested=True) else "kept")

    from_dropped, from_changed = computed_from("dropped"), computed_from("changed")
    from_changed |= {stems[name].lower() for name in texts if kept.get(name) != texts[name]}

    def may_leak(name: str) -> bool:
        """An expression's value, worked out from a secret, can hold it with nothing to mark it."""
        stem, item = stems[name].lower(), value[name]
        is_unmarked = isinstance(item, str | list | dict) and kept[name] == item
        return name not in texts and (stem in from_dropped or (stem in from_changed and is_unmarked))

    return {name: item for name, item in kept.items() if not may_leak(name)}
