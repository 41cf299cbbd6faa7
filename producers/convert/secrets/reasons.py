"""Cleans the copies of a reason that a job's own policy wrote, in documents that lack the attribute it quotes."""

from collections import defaultdict
from collections.abc import Iterable

from condorbus.common.ads.values import Ad, text

from .values import REMOVED

Frame = tuple[str, str]
"""The text before what was removed from a reason, and after it."""


class Reasons:
    """A job's own cleaned ad shows where its reason had the quote. Its epochs and events repeat that reason."""

    def __init__(self, cleaned_jobs: Iterable[Ad]) -> None:
        self._frames = defaultdict[str | None, set[Frame]](set)
        for job in cleaned_jobs:
            for name in ("HoldReason", "LastHoldReason"):
                if len(parts := (text(job, name) or "").split(REMOVED)) > 1:
                    self._frames[text(job, "GlobalJobId")].add((parts[0], parts[-1]))
        self._of_all = {frame for frames in self._frames.values() for frame in frames if any(frame)}

    def cleaned(self, document: Ad) -> Ad:
        """A summary's `example` is the reason of some job."""
        own = self._frames.get(text(document, "GlobalJobId") or "", ())
        names = [name for name in document if name.endswith("Reason")] if own else []
        return document | {
            name: _framed(found, self._of_all if name == "example" else own)
            for name in (*names, "example")
            if (found := text(document, name)) and REMOVED not in found
        }


def _framed(reason: str, frames: Iterable[Frame]) -> str:
    for before, after in frames:
        if reason.startswith(before) and reason.endswith(after) and len(reason) > len(before + after):
            return before + REMOVED + after
    return reason
