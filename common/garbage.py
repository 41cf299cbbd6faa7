"""Python's cycle collector, set for work on many ads."""

import gc


def collect_rarely() -> None:
    """A batch of ads is thousands of containers and no cycle, and the default looks after every 700."""
    gc.set_threshold(50_000)
