"""What a worker can ask of a pool's daemons, real or simulated."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple, Protocol

import msgspec

from condorbus.common.ads.kinds import Kind
from condorbus.common.ads.values import Ad, text
from condorbus.common.classad.raw import RawAd

LOCATION = ("Name", "Machine", "MyAddress", "CondorVersion")
"""The attributes that name a daemon and say where it listens."""


class Selection(msgspec.Struct, frozen=True):
    """Which of a collector's ads to read. Names compare without case, as in ClassAds."""

    constraint: str = ""
    from_name: str | None = None
    before_name: str | None = None
    names: tuple[str, ...] | None = None
    """At least these; the answer may hold others."""
    one_in: int = 1
    """A sample: about one of so many ads."""


class Place(msgspec.Struct, frozen=True):
    """A schedd or startd, and where it listens."""

    name: str
    address: str = ""
    version: str = ""


def place_of(ad: Ad) -> Place:
    return Place(text(ad, "Name") or "", text(ad, "MyAddress") or "", text(ad, "CondorVersion") or "")


class Jobs(NamedTuple):
    """A range of `job_number`, from `low` and short of `high`. Ads without one fall in the first range."""

    low: int | None = None
    high: int | None = None
    only: frozenset[int] | None = None
    """If set, just these of the range."""
    one_in: int = 1
    """A sample: about one of so many."""

    def holds(self, number: int | None) -> bool:
        if self.only is not None and number not in self.only:
            return False
        if number is None:
            return self.low is None
        return (self.low is None or number >= self.low) and (self.high is None or number < self.high)


ALL_JOBS = Jobs()


class Half(NamedTuple):
    """The jobs whose cluster and process add up to an odd number, or all the others. Either holds `also`."""

    odd: bool
    also: frozenset[int] = frozenset()

    def holds(self, number: int | None) -> bool:
        return number in self.also or self.odd == (number is not None and (number + (number >> 32)) % 2 == 1)


def job_number(cluster: object, proc: object) -> int | None:
    return (cluster << 32) + proc if isinstance(cluster, int) and isinstance(proc, int) else None


def job_ranges(numbers: Iterable[int | None], size: int) -> list[Jobs]:
    """Ranges that cover every job, each with about `size` of these."""
    bounds = dict.fromkeys(sorted(number for number in numbers if number is not None)[size::size])
    return [Jobs(low, high) for low, high in pairwise([None, *bounds, None])]


class Daemons(Protocol):
    """Each call blocks, perhaps for ever, and raises UnavailableError. An empty projection means all."""

    is_real: bool

    def parameter(self, name: str) -> str:
        """A value from this worker's HTCondor config, or an empty string."""

    def ads(self, host: str, kind: Kind, selection: Selection, projection: tuple[str, ...]) -> list[RawAd]:
        """Ads from one collector."""

    def local(self, daemon: str) -> Place | None:
        """This machine's schedd or startd, by the files that it keeps while it runs."""

    def queue(
        self, schedd: Place, constraint: str, jobs: Jobs, projection: tuple[str, ...], limit: int = -1
    ) -> list[RawAd]: ...

    def factories(self, schedd: Place, constraint: str, projection: tuple[str, ...]) -> list[RawAd]:
        """The ads of the clusters whose jobs materialize late. Such a cluster may have no job in the queue."""

    def time(self, schedd: Place) -> int:
        """By its own clock."""

    def epochs(
        self, schedd: Place, since: int, constraint: str, projection: tuple[str, ...], limit: int
    ) -> list[RawAd]:
        """The runs that have ended from then on, newest first."""

    def history(
        self,
        place: Place,
        kind: Kind,
        *,
        until: Mapping[str, object] | None = None,
        jobs: Jobs | Half = ALL_JOBS,
        projection: tuple[str, ...] = (),
        limit: int = -1,
    ) -> Iterator[RawAd]:
        """Newest first, stopping short of the record with the attributes in `until`, or at the scan limit.

        For `epoch` and `transfer` it gives every entry of the file that they share.
        """

    def setting(self, place: Place, name: str) -> str:
        """A value from the daemon's own config. Empty if it has none, or will not say."""
