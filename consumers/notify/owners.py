"""Writes to the owners of jobs: one letter for all the news of their batches, and no more than a day's cap."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

import msgspec

from condorbus.common.config.settings import Destination
from condorbus.consumers.store import Put, latest

from .batches import KEEP_SECONDS, OPT_OUT, Batch, Batches, Known, News
from .letters import Letter
from .watch import Watch

KIND = "owners"
LATE_SECONDS = 3600
"""A record can be stored so long after its job ended."""
FIRST_SECONDS = 60
"""The first survey comes within so long after the start."""
MAX_BATCHES = 10
"""In one letter. Ten times as many more get a line each."""


class _Memory(msgspec.Struct):
    began_at: float
    looked_at: float
    batches: list[tuple[Batch, Known]] = []
    day: str = ""
    sent: dict[str, int] = {}
    """On that day, by owner."""


def write_to_owners(name: str, settings: Destination, watch: Watch) -> Iterator[Put | Letter]:
    """Batches that ended before the destination was first used are not told."""
    began_at = watch.now - FIRST_SECONDS * watch.config.pace
    memory = latest.get(watch.store, KIND, watch.pool, name, _Memory) or _Memory(began_at, began_at)
    # The `alice` of a schedd that flocks here need not be this site's.
    schedds = watch.schedds.keys() - watch.guests if settings.schedds is None else set(settings.schedds)
    since = max(memory.began_at, memory.looked_at - LATE_SECONDS, watch.now - KEEP_SECONDS)
    batches, news = Batches(watch, schedds, memory.batches, since), defaultdict[str, list[News]](list)
    for each in (*batches.held(), *batches.looping(), *batches.unmatched(), *batches.ended()):
        news[each.batch.owner].append(each)
    if memory.day != (today := datetime.fromtimestamp(watch.now, watch.config.zone).date().isoformat()):
        memory.day, memory.sent = today, {}
    for owner, own in news.items():
        memory.sent[owner] = count = memory.sent.get(owner, 0) + 1
        if count <= settings.daily_cap:
            title = own[0].title + f", and news of {len(own) - 1:,} more" * (len(own) > 1)
            yield Letter(name, watch.now, None, owner, title, _body(own, count == settings.daily_cap))
    memory.looked_at, memory.batches = watch.now, batches.remembered()
    yield latest.put(KIND, watch.pool, name, watch.now, memory)


def _body(news: list[News], is_last: bool) -> str:
    parts = [each.body for each in news[:MAX_BATCHES]]
    if rest := news[MAX_BATCHES:]:
        parts.append("\n".join(f"{each.title}." for each in rest[: 10 * MAX_BATCHES]))
    parts += ["This is the last such message for today."] * is_last
    return "\n\n".join([*parts, f"To get no such message, put `+{OPT_OUT} = false` in the submit file."])
