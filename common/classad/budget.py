"""How much CPU time `classad2` may spend on whose expressions."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .raw import RawAd

CLUSTER_SECONDS = 0.5
"""For the jobs of one cluster, or for one daemon."""
OWNER_SECONDS = 3
"""For all the clusters of one owner, or all the daemons of one site."""
SECONDS_AN_AD = 0.002
"""Each ad adds this to both. It is ten times what the expressions of a large slot take."""
SECONDS_A_MATCH = 0.001
"""Each look at a slot adds this to a job's budget, so that a pool may have any size."""
FORGET_SECONDS = 300
BLOCKED_SECONDS = 60


@dataclass
class Budget:
    """What is spent here is spent in the budget that it lies `within` too."""

    most: float
    within: "Budget | None" = None
    spent: float = 0

    @property
    def left(self) -> float:
        return min(self.most - self.spent, self.within.left if self.within else self.most)

    def spend(self, seconds: float) -> None:
        """Less than none is earned."""
        self.spent = max(0, self.spent + seconds)
        if self.within:
            self.within.spend(seconds)


class Budgets:
    """A limit for each ad would not do, since one submit makes thousands. Nobody can spend another's time."""

    def __init__(self) -> None:
        self._budgets: dict[tuple[str, ...], Budget] = {}
        self._since = time.monotonic()

    def of(self, ad: RawAd) -> Budget:
        """Call it once for each ad."""
        if time.monotonic() - self._since > FORGET_SECONDS:
            self._budgets, self._since = {}, time.monotonic()
        is_job = "ClusterId" in ad
        names = ("Owner", "ClusterId") if is_job else ("GLIDEIN_Site", "Name")
        owner, cluster = (str(ad.get(name))[:200] for name in names)
        within = self._budgets.setdefault((owner,), Budget(OWNER_SECONDS))
        budget = self._budgets.setdefault((owner, cluster), Budget(CLUSTER_SECONDS, within))
        budget.spend(-SECONDS_AN_AD)
        return budget


class Meter:
    """Ends the process once its evaluations have used up their time. Only the sandbox's worker sets one going."""

    def __init__(self) -> None:
        self.left = self._most = self._earned = 0.0

    def start(self, seconds: float, earned: float) -> None:
        """Each evaluation earns so many seconds, up to those that it began with."""
        self.left, self._most, self._earned = seconds, seconds, earned

    @contextmanager
    def running(self) -> Iterator[None]:
        if not self._most:
            yield
            return
        signal.alarm(BLOCKED_SECONDS)
        # A timer of 0 would be none.
        signal.setitimer(signal.ITIMER_PROF, max(self.left, 1e-6))
        began = time.process_time()
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.alarm(0)
            self.left = min(self._most, self.left - (time.process_time() - began) + self._earned)
        # The timer is too coarse for many short evaluations.
        if self.left <= 0:
            signal.raise_signal(signal.SIGPROF)


BUDGETS = Budgets()
"""For the ads that this process reads."""
METER = Meter()
