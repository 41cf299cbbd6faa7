"""A position in a history, and the proof that a read has reached it.

Time cannot serve as a position: a job may be written hours after it finished. So a checkpoint is the last
few records themselves. One would not do, since a record can be written twice.
"""

import re
from collections import deque
from collections.abc import Sequence

import msgspec

from condorbus.common.classad.raw import RawAd
from condorbus.common.units import LAST_DATE
from condorbus.producers.htcondor.interface import job_number

PROOF = 4
KEPT = 16
_TIMES = ("EnteredCurrentStatus", "CompletionDate", "EpochWriteDate")
NAMES = ("ClusterId", "ProcId", "GlobalJobId", "Name", "NumShadowStarts", *_TIMES)
_POSITIONS = {name.lower(): at for at, name in enumerate(NAMES)}
_MAX_USUAL = 50_000
_usual = set(NAMES)
"""Names that are known not to be one of `NAMES` in another letter case."""

Mark = tuple[int | str | None, ...]
"""A record's values of `NAMES`."""


class Checkpoint(msgspec.Struct, frozen=True):
    marks: tuple[Mark, ...] = ()
    """Newest first. Every reader keeps these, so any can go on where another ended."""
    offset: int = 0
    length: int = 0
    digest: str = ""
    """In a file: where the newest record ends, and how to know it there."""

    @property
    def anchor(self) -> Mark | None:
        """The record to read back to. The others then come last in the answer, which proves it."""
        return self.marks[-1] if len(self.marks) >= PROOF and self.marks[-1] not in self.marks[:-1] else None

    @property
    def time(self) -> int:
        return time_of(self.marks[0]) if self.marks else 0


def mark_of(raw: RawAd) -> Mark:
    if _usual.issuperset(raw):
        return tuple(
            [each if type(each) is int or type(each) is str else None for each in map(raw.get, NAMES)]
        )
    if len(_usual) > _MAX_USUAL:
        _usual.intersection_update(NAMES)
    values: list[int | str | None] = [None] * len(NAMES)
    for name, value in raw.items():
        if (at := _POSITIONS.get(name.lower())) is None:
            _usual.add(name[:100])
        elif type(value) in (int, str):
            values[at] = value
    return tuple(values)


def time_of(mark: Mark) -> int:
    """The latest time in the record, or 0."""
    latest = 0
    for value in mark[-len(_TIMES) :]:
        if type(value) is int and latest < value <= LAST_DATE:
            latest = value
    return latest


def label_of(mark: Mark) -> str:
    return "#".join(str(value) for value in mark if value is not None)


def number_of(mark: Mark) -> int | None:
    return job_number(mark[0], mark[1])


def attributes_of(mark: Mark | None) -> dict[str, object] | None:
    """What a daemon can know the record by. It cannot compare text with odd characters."""
    if mark is None:
        return None
    return {
        name: value
        for name, value in zip(NAMES, mark, strict=True)
        if isinstance(value, int) or (value is not None and re.fullmatch(r"[-\w.@#]+", value, re.ASCII))
    }


def shortest_proof(newest_first: Sequence[Mark]) -> tuple[Mark, ...]:
    marks = tuple(newest_first[:KEPT])
    lengths = (
        length for length in range(PROOF, len(marks) + 1) if marks[length - 1] not in marks[: length - 1]
    )
    return marks[: next(lengths, PROOF)]


class Trail:
    """Follows a read from the newest record back towards a checkpoint."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.count = 0
        self._times: deque[int] = deque(maxlen=KEPT)
        self.proven = not checkpoint.marks
        """Nothing can lie unread between the checkpoint and what was seen."""
        self._goal = checkpoint.marks
        self._newest: list[Mark] = []
        self._last: deque[Mark] = deque(maxlen=len(checkpoint.marks))

    def see(self, mark: Mark) -> None:
        self.count += 1
        self._times.append(time_of(mark))
        self.proven = self.proven or mark == self._goal[0]
        self._last.append(mark)
        if len(self._newest) < KEPT:
            self._newest.append(mark)

    @property
    def oldest_at(self) -> int:
        """About when the oldest record seen was written. Its own time may be hours before that."""
        return max(self._times, default=0)

    @property
    def first_at(self) -> int:
        """The time in that record."""
        return self._times[-1] if self._times else 0

    @property
    def is_at_goal(self) -> bool:
        """The records just seen are the checkpoint's."""
        return bool(self._goal) and tuple(self._last) == self._goal

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(shortest_proof(self._newest))
