"""Follows one log from a place, and notices when what comes next is no longer there."""

import logging

from condorbus.common.system import clock
from condorbus.common.units import iso

from .base import Entry, Log
from .cursor import Place

log = logging.getLogger(__name__)


def settle(source: Log, place: Place | None) -> Place:
    """The place as an entry, since only with that can a loss be told later. None is the log's end."""
    if place is None:
        return Place.of(source.last(), is_read=True)
    if place.offset is not None:
        return place
    if place.at > (first := source.first()).at:
        entry, is_found = source.find(place.at)
        return Place.of(entry, is_read=not is_found)
    if 0 < place.at < int(first.at):
        log.warning("the log %s reaches back to %s, not to %s", source.name, iso(first.at), iso(place.at))
    return Place.of(first, is_read=False)


class Track:
    """Reading begins with the place's own entry, whose digest proves that this is still the same log."""

    def __init__(self, source: Log, place: Place) -> None:
        assert place.offset is not None
        self.place = place
        self.source = source
        self._offset = place.offset
        self._is_proven = False
        self._end = source.last().offset
        # A broker starts at its oldest entry if the place is gone, and says nothing if it is past the end.
        self._is_lost = place.offset > self._end
        self._reader = source.read(place.offset)

    @property
    def is_behind(self) -> bool:
        """Whether some of what the log had at the start is still to come."""
        return not self._is_proven or self._offset < self._end

    def get(self) -> Entry | None:
        """The next entry, if it has arrived and nothing before it is missing."""
        while not self._is_lost and (entry := self._reader.get()):
            place = Place.of(entry, is_read=True)
            if not self._follows(entry.offset, place):
                self._is_lost = True
                break
            self._is_proven = True
            if entry.offset > self._offset or not self.place.is_read:
                self.place, self._offset = place, entry.offset
                return entry
        return None

    def _follows(self, offset: int, place: Place) -> bool:
        if offset == self._offset:
            return place.digest == self.place.digest or (
                self.source.is_editable and place.at == self.place.at
            )
        if offset == self._offset + 1 and self.place.is_read:
            return True
        # The oldest go first, so what was skipped was no entry if the last one read is still there.
        return self._is_proven and self.source.first().offset <= self._offset < offset

    def missed(self) -> tuple[int, int] | None:
        """From when to when, if `get` has come upon a loss."""
        if not self._is_lost:
            return None
        kept_from = self.source.first().at
        # A log that begins before our place is another one, or was restored from a backup.
        return self.place.at, int(kept_from if kept_from >= self.place.at else clock.now()) + 1

    def close(self) -> None:
        self._reader.close()
