"""The one clock. Everything reads the time of day as `clock.now()`, so a test can put another in its place."""

import time

SKEW_SECONDS = 300
"""How far another machine's clock may be ahead of ours and still be believed."""


def now() -> float:
    return time.time()


def is_older(when: float, than: float) -> bool:
    """Nothing is older than a time in the future, since one wrong clock would then shut out all that follows."""
    return when < than <= now() + SKEW_SECONDS


def newer(when: float, known: float) -> float:
    return known if is_older(when, known) else when
