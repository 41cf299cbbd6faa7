"""Stores the ledger, with the rows of the timeline and what the surveys remember."""

import logging

import msgspec

from condorbus.common.errors import RejectedError, UnavailableError
from condorbus.common.messages.findings import FINDING, HAPPENING, Finding, Happening
from condorbus.common.messages.message import Message
from condorbus.common.system import clock
from condorbus.consumers.health.findings import FINDINGS
from condorbus.consumers.store import Put, Store, indices, latest
from condorbus.consumers.store.rows import row_puts

from .ledger import Ledger

log = logging.getLogger(__name__)


class Keeper:
    """While the store is down, all waits here, and people are told all the same."""

    def __init__(self, store: Store, origin: str) -> None:
        self._store, self._origin = store, origin
        self.unsaved: list[tuple[str, Put | Finding | Happening]] = []
        """Each with its pool."""

    def load(self) -> Ledger:
        return latest.get(self._store, FINDINGS, "", "", Ledger) or Ledger()

    def save(self, ledger: Ledger) -> None:
        """The ledger goes first: after a crash a survey may write a letter again, but none is lost."""
        try:
            puts = {"": latest.put(FINDINGS, "", "", clock.now(), ledger)}
            for pool, each in self.unsaved:
                put = each if isinstance(each, Put) else self._row(pool, each)
                if isinstance(each, Finding) and each.ended_at:
                    puts |= self._ended(put, puts.get(put.id))
                else:
                    puts[put.id] = put
            self._store.write(puts.values())
        except UnavailableError as error:
            log.debug("the findings are not stored: %s", error)
            return
        except RejectedError as error:
            log.warning("the store refused a part of the findings: %s", error)
        self.unsaved = []

    def _row(self, pool: str, row: Finding | Happening) -> Put:
        """It takes the place of one with that time and key, as a burst does while it grows."""
        if isinstance(row, Finding):
            kind, when, key = FINDING, row.since, row.id
        else:
            kind, when = HAPPENING, row.time
            key = "#".join((row.what, row.of, *(() if row.of == "job" else row.names[:1])))
        header = Message(stream="event", pool=pool, kind=kind, origin=self._origin, observed_at=when)
        [put] = row_puts(self._store, indices.events(when), header, {key: msgspec.to_builtins(row)})
        return put

    def _ended(self, end: Put, opening: Put | None) -> dict[str, Put]:
        """The row keeps the evidence that it opened with. One that has been erased stays so."""
        row = opening.document if opening else self._store.get(end.into, [end.id]).get(end.id)
        ending = {name: end.document[name] for name in ("state", "ended_at")}
        return {end.id: end._replace(document=row | ending)} if row else {}
