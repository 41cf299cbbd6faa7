"""Which schedds a producer is looking at, and which of them it has looked at since a given moment."""

import msgspec

from condorbus.common.messages.events import Look, Poll

GRACE_SECONDS = 90
"""How late a look may be. It covers a producer's restart, and a site whose polls arrive and whose looks do not."""
BRIEF_SECONDS = 15


class _Schedd(msgspec.Struct):
    due_at: float
    error: str = ""
    is_fresh: bool = False


class Coverage:
    """No two clocks are compared. Times given as `now` are seconds of listening."""

    def __init__(self) -> None:
        self._schedds: dict[str, _Schedd] = {}
        self._marks: dict[str, float] = {}
        """What each producer's clock showed when it was first heard after the last `renew`."""

    def expect(self, poll: Poll, age: float, now: float) -> None:
        """A schedd that the store knows by its last poll. A producer at work is heard within an interval."""
        due_at = now + poll.interval + min(GRACE_SECONDS - age, BRIEF_SECONDS)
        self._schedds.setdefault(poll.scope, _Schedd(due_at, poll.error))

    def hear(self, producer: str, sent_at: float, look: Look, now: float) -> None:
        """`sent_at` is by the producer's clock."""
        mark, known = self._marks.setdefault(producer, sent_at), self._schedds.get(look.scope)
        is_fresh = (look.began_at >= mark and not look.error) or bool(known and known.is_fresh)
        # A schedd that fails has as long to come back as a producer that falls silent.
        due_at = now + GRACE_SECONDS + (0 if look.error else look.interval)
        if look.error and known and known.error:
            due_at = min(due_at, known.due_at)
        self._schedds[look.scope] = _Schedd(due_at, look.error, is_fresh)

    def hear_events(self, schedd: str, now: float) -> None:
        """A look that has very many events to send is not late."""
        if (known := self._schedds.get(schedd)) and not known.error:
            known.due_at = max(known.due_at, now + 2 * BRIEF_SECONDS)

    def renew(self) -> None:
        """From now on, only a look that begins later makes a schedd fresh."""
        self._marks.clear()
        for each in self._schedds.values():
            each.is_fresh = False

    def awaited(self, now: float, needed: set[str]) -> list[str]:
        """Those whose fresh look is still to come. One that fails is waited for only if it is `needed`."""
        return sorted(
            name
            for name, each in self._schedds.items()
            if not each.is_fresh and now <= each.due_at and (name in needed or not each.error)
        )

    def trouble(self, schedd: str, now: float) -> str:
        """Why no more events of this schedd can be expected, or nothing."""
        each = self._schedds.get(schedd)
        if each and now <= each.due_at:
            return ""
        if each and each.error:
            return f"the producer cannot read the schedd {schedd}: {each.error}"
        return f"no producer is reading job events from the schedd {schedd}"

    def names(self, *, is_fresh: bool) -> list[str]:
        return sorted(name for name, each in self._schedds.items() if each.is_fresh == is_fresh)
