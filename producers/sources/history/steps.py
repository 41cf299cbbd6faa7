"""What the three readers take and give."""

from typing import NamedTuple

import msgspec

from condorbus.common.classad.raw import RawAd
from condorbus.common.config.settings import Reading, Secrets
from condorbus.common.messages.events import Gap
from condorbus.common.system import clock
from condorbus.producers.htcondor.interface import Jobs, Place
from condorbus.producers.sources.page import Page
from condorbus.producers.state.ledger import Entry

from .marks import Checkpoint, Mark

PAGE_RECORDS = 1000


class Request(msgspec.Struct, frozen=True, kw_only=True):
    place: Place
    reading: Reading
    secrets: Secrets
    collectors: list[str]
    spool: str
    """A directory for large temporary files."""
    checkpoint: Checkpoint
    since: float = 0
    """Records from before this time are not wanted."""
    watch: frozenset[str] = frozenset()
    """The labels of records to report on sight."""
    empty_at: int = 0
    """When the last read found the history empty. There is then no checkpoint to prove this one by."""


class Survey(NamedTuple):
    """What the newest few records of a backlog tell."""

    checkpoint: Checkpoint
    page_size: int
    is_short: bool
    """They were all that there are."""
    limit: int
    """How many records one question can pass over."""


class Part(NamedTuple):
    """A range of jobs, a record at which its scan may stop, and the records that it should find."""

    jobs: Jobs
    until: Mark | None
    wanted: frozenset[Mark]


class Listing(NamedTuple):
    """The ids of a backlog, newest first, and those of them that are to be read."""

    listed: list[Mark]
    wanted: set[Mark]
    checkpoint: Checkpoint
    oldest_at: int
    reached: bool
    """The list goes back as far as was asked."""
    limit: int | None
    """The daemon's scan limit, if the list ended there."""


class Fetched(NamedTuple):
    """The records that one question to the bindings gave."""

    marks: frozenset[Mark]
    oldest_at: int | None = None
    """Only for a half that was read to the checkpoint, or with no checkpoint to the end of the answer."""
    passed: int = 0
    """With no checkpoint, the records of a half and those that have arrived since the survey."""
    first_at: int = 0


class Record(NamedTuple):
    """Readers give them one by one, so that each is converted while it is in the processor's cache."""

    raw: RawAd
    banner: str = ""
    """Where the reader has it."""


class HistoryPage(Page, kw_only=True):
    """A reader ends each run of records with an empty one, which is then filled with them.

    The checkpoint holds once the items and the gap, and all before, are confirmed.
    """

    reader: str = "bindings"
    entries: list[Entry] = msgspec.field(default_factory=list)
    """One for each item."""
    size: int = 0
    """With no checkpoint: about how many bytes of the history these records take."""
    seen: frozenset[str] = frozenset()
    """Those of the request's `watch` that are in this page."""
    gap: Gap | None = None
    checkpoint: Checkpoint | None = None
    oldest_at: int | None = None
    """Last of all: about when the oldest record that the read came to was written."""
    first_at: int = 0
    """With a checkpoint: the time in the record of this read that was written first, or 0."""
    is_unrotated: bool = False
    """Last of a first read: the history is too small to have rotated any record away."""
    path: str = ""
    """Last of all: the file that new records will be appended to."""
    is_backlog: bool = False
    """Last of all: the rest is for the bindings to read in pages."""
    result: Survey | Listing | Fetched | None = None
    """Last of each of those steps."""


Step = Record | HistoryPage


def rotation_gap(start: int, end: int) -> Gap:
    return Gap(
        reason="rotation",
        start=start,
        end=max(start, end or int(clock.now())),
        detail="the records read last are no longer there, so those after them may have been rotated away too",
        remedy="`condorbus import` a backup of the history files; to prevent it, raise the size or number"
        " of those files (MAX_HISTORY_LOG, MAX_HISTORY_ROTATIONS)",
    )


def unproven_start_gap(start: int, end: int) -> Gap:
    detail = (
        "the history was empty, and has since grown so much that its first records may have been rotated away"
    )
    return msgspec.structs.replace(rotation_gap(start, end), detail=detail)


def limit_gap(start: int, end: int, limit: int, daemon: str) -> Gap:
    tool = "install condor_history here, or " if daemon == "schedd" else ""
    return Gap(
        reason="scan_limit",
        start=start,
        end=max(start, end),
        detail=f"the bindings reach only the newest {limit} records",
        remedy=f"{tool}read the history files, or raise HISTORY_HELPER_MAX_HISTORY"
        " on the daemon; then run `condorbus verify --repair`",
    )


def malformed_gap(when: int, detail: str) -> Gap:
    return Gap(
        reason="malformed",
        start=when,
        end=when,
        detail=detail,
        remedy="mend a copy of the record and `condorbus import` it",
    )
