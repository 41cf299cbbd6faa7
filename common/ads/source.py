"""Where one-shot commands get their ads: a live pool, saved files or the store, behind one interface."""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from .derived import Groups
from .values import Ad


class PoolAds(msgspec.Struct, kw_only=True):
    """One pool's ads of one kind."""

    pool: str
    kind: str
    ads: list[Ad]
    keys: list[str] = []
    """For each ad, the key that the pipeline publishes it under."""
    scopes: list[str] = []
    """For each ad, its schedd if it is a live job, else an empty string."""
    lean: list[bool] = []
    """From the store: for each ad, whether only its lean form is there."""
    factories: list[Ad] = []
    """With the jobs of a live pool, the clusters that have jobs yet to materialize."""
    observed_at: float
    collector: str = ""
    """The pool's first collector, which stays the same through a failover."""
    doubt: str = ""
    """Why there may be more."""
    missing: list[str] = []
    """The schedds whose jobs are lacking."""
    groups: Groups = msgspec.field(default_factory=Groups)

    def add(self, key: str, scope: str, ad: Ad) -> None:
        self.ads.append(ad)
        self.keys.append(key)
        self.scopes.append(scope)


class AdSource(Protocol):
    pools: list[str]
    origin: str
    """`pool`, `file` or `store`."""

    def read(self, pool: str, kind: str, attributes: Sequence[str] = (), constraint: str = "") -> PoolAds:
        """The ads by key, with at least these attributes. None means all, and a name may end in `*`.

        Raises UnavailableError.
        """
