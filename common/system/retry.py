"""The one retry loop."""

import logging
import threading
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import tenacity

from condorbus.common.errors import StoppedError, UnavailableError

log = logging.getLogger(__name__)
T = TypeVar("T")
LONGEST_PAUSE = 10
_outages: dict[object, str] = {}


class Retries(NamedTuple):
    """So many further tries, so many seconds apart."""

    times: int
    delay: float


def outages() -> list[str]:
    """What the threads of this process are waiting out now."""
    return sorted(set(_outages.copy().values()))


def persist(
    action: Callable[[], T],
    stop: threading.Event,
    patience: float | None = None,
    between: Callable[[], None] = lambda: None,
    unless: tuple[type[Exception], ...] = (),
    retries: Retries | None = None,
) -> T:
    """Call `action` until it gets past UnavailableError, with growing pauses.

    The last error is raised after `patience` seconds, or at once if it is one of `unless`. StoppedError is
    raised when `stop` is set during a pause. `between` runs after each pause, and ends the loop if it raises.
    Each cause is logged once. With `retries`, those set the pauses and the end, and the caller does the logging.
    """
    causes: set[str] = set()

    def note(state: tenacity.RetryCallState) -> None:
        cause = str(state.outcome and state.outcome.exception())
        _outages[note] = cause
        if cause not in causes:
            causes.add(cause)
            log.warning("%s; trying again", cause)

    def pause(seconds: float) -> None:
        if stop.wait(seconds):
            raise StoppedError("stopped while waiting for a server")
        between()

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(
            lambda error: isinstance(error, UnavailableError) and not isinstance(error, unless)
        ),
        wait=tenacity.wait_random_exponential(multiplier=0.2, min=0.1, max=LONGEST_PAUSE),
        stop=tenacity.stop_never if patience is None else tenacity.stop_after_delay(patience),
        before_sleep=note,
        sleep=pause,
        reraise=True,
    )
    if retries:
        wait, end = tenacity.wait_fixed(retries.delay), tenacity.stop_after_attempt(1 + retries.times)
        retrying = retrying.copy(wait=wait, stop=end, before_sleep=None)
    try:
        result = retrying(action)
    finally:
        _outages.pop(note, None)
    if causes:
        log.info("working again after: %s", "; ".join(sorted(causes)))
    return result
