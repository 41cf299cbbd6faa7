"""The rows of the `event` stream: the pipeline's own health."""

import zlib
from datetime import date
from typing import ClassVar, Literal

import msgspec

from condorbus.common.units import iso


class Poll(msgspec.Struct, kw_only=True):
    """How one poll of one source went. Every poll leaves one, failed or not."""

    ad_kind: str
    scope: str = ""
    source: str = ""
    ok: bool = True
    complete: bool = True
    ads: int = 0
    seconds: float = 0
    interval: float = 0
    """Seconds until the next poll."""
    overloaded: bool = False
    reader: str = ""
    error: str = ""
    """Why the poll failed, or why it is not complete."""
    notes: dict[str, int] = {}
    """What was cut, skipped or merged, each with its count."""
    collectors: dict[str, str] = {}
    """In the poll of the kind `collector`, where a pool has several: each, with why it did not answer or nothing."""


class Look(msgspec.Struct, kw_only=True):
    """One look at a schedd for job events. Unless it has an `error`, those from before it began are published."""

    scope: str
    began_at: float
    interval: float
    """Seconds until the next look."""
    error: str = ""


NOT_KEPT = "none"
"""The `reader` of a poll whose daemon keeps no such records."""
DISCOVERY = "discovery"
"""The `ad_kind` of the poll that finds a pool's schedds and startds."""


class Gap(msgspec.Struct, kw_only=True):
    """A range of one daemon's records that a read could not get, or could not prove that it had."""

    ad_kind: str = ""
    scope: str = ""
    reason: str
    start: int
    """Epoch seconds; 0 for the beginning of the history."""
    end: int
    after: str = ""
    """Names the last record that was read before it, if there was one."""
    detail: str = ""
    remedy: str = ""
    missing: int = 0
    """How many records, where that is known."""
    closed: bool = False

    @property
    def key(self) -> str:
        return f"{self.ad_kind}#{self.scope}#{self.start}#{self.end}#{zlib.crc32(self.detail.encode()):x}"

    def describe(self) -> str:
        start = iso(self.start) if self.start else "its beginning"
        of = f" of {self.scope}" if self.scope else ""
        return f"gap in the {self.ad_kind}{of} from {start} to {iso(self.end)}: {self.detail}"


class Reread(msgspec.Struct):
    """The last time that a day was read again."""

    at: float
    gone: int
    """How many of its records the daemon did not give then."""


class Count(msgspec.Struct, kw_only=True):
    """How many distinct records a producer has ever sent from one daemon, by their day in UTC."""

    ad_kind: str
    scope: str
    name: str = ""
    """The daemon as these records name it, in `ScheddName` or `StartdName`."""
    shard: int = 0
    days: dict[date, int] = {}
    newest: float = 0
    """The time of the latest of them."""
    reread: dict[date, Reread] = {}
    gaps: list[Gap] = []
    """The daemon's latest gaps, said again in case their events were lost."""
    read_from: float = 0
    """From this time on the daemon held all records at the first read."""
    read_to: float = 0
    """All that the daemon wrote before this time has been sent. For an imported file, the time of its last record."""
    is_unrotated: bool = False
    """At the first read, the history was too small to have rotated any record away."""
    reads_queue: bool = False
    """The producer reads the schedd's live jobs too."""
    flaw: str = ""
    """Why an imported file has not given all its records."""
    pause: float = 0
    """The most seconds between two records that follow each other in an imported file."""

    @property
    def key(self) -> str:
        return f"{self.ad_kind}#{self.scope}#{self.name}"


class Refill(msgspec.Struct, kw_only=True):
    """Asks a pool's producer to send one daemon's records of these days again."""

    ad_kind: str
    scope: str
    days: list[date]


class Expiry(msgspec.Struct, kw_only=True):
    """The live jobs of a schedd that has left were deleted."""

    ad_kind: str = "job"
    scope: str
    ads: int


class Rename(msgspec.Struct, kw_only=True):
    """A pool has a new name. Its producer says so under both, and again for a day, for what was still queued."""

    SECONDS: ClassVar[int] = 86400
    old: str
    new: str
    at: float
    origins: list[str] = []
    """If there are any, only their data follows, since other sites may use the old name too."""

    @property
    def key(self) -> str:
        return f"{self.old}#{self.new}"


class CheckResult(msgspec.Struct):
    """The result of one check."""

    check: str
    status: Literal["OK", "WARNING", "UNKNOWN", "CRITICAL"]
    detail: str
    remedy: str = ""
