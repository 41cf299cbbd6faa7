"""The search box: words that a key holds, and conditions as `query --where` takes them."""

import re
from itertools import islice

from condorbus.common.ads.kinds import KINDS, Kind
from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import unknown
from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.consumers.documents.fields import Fields
from condorbus.consumers.questions.lookup import Filter, Lookup
from condorbus.consumers.store import Condition, Store
from condorbus.consumers.store.indices import patterns_of

MAX_FOUND = 100
MAX_TEXT = 500
_TERM = re.compile(
    r'(?P<test>@?[\w.]+\s*(?:=[?!]=|[=!<>]=|[=<>~])\s*(?:"[^"]*"|\S*))|"(?P<quoted>[^"]*)"|\S+'
)


def find(config: Config, store: Store, pools: list[str], kind_name: str, text: str) -> list[Ad]:
    """One more than `MAX_FOUND` at most."""
    kind = _kind(kind_name)
    if len(text) > MAX_TEXT:
        raise UsageError(f"a search may have {MAX_TEXT} characters")
    chosen = Filter(Fields(store, config.index))
    for term in _TERM.finditer(text):
        if term["test"]:
            chosen.narrow(term["test"])
        elif term[0] not in ("&&", "and", "AND"):
            chosen.indexed.append(Condition("key", "~", term["quoted"] or term[0]))
    lookup = Lookup(store, patterns_of(kind)[0], chosen, pools)
    return list(islice(lookup.documents("newest" if kind.record else "key"), MAX_FOUND + 1))


def open_ad(store: Store, pools: list[str], kind_name: str, pool: str, key: str) -> Ad | None:
    where = [Condition("pool", "is", pool), Condition("key", "is", key)]
    pattern = patterns_of(_kind(kind_name))[0]
    return None if pools and pool not in pools else next(store.search(pattern, where), None)


def _kind(name: str) -> Kind:
    if name not in KINDS:
        raise unknown("kind", name, KINDS)
    return KINDS[name]
