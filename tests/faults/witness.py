"""Asks about finished jobs all the while, as a user would, and holds each complete answer against the ledger."""

import logging
import math
import random
import threading
import time
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

from condorbus.common.errors import UnavailableError
from condorbus.consumers import summary, usage
from condorbus.consumers.health import doubts
from condorbus.consumers.reports import api

from .workload import PUNCTUAL


def _usage(**options):
    result = usage(finished=True, where=f"Owner={PUNCTUAL}", **options).result
    return result, result.totals


def _summary(**options):
    result = summary(history=True, by="owner", **options).result
    return result, next((row for row in result.rows if row["key"] == PUNCTUAL), {})


QUESTIONS = {"usage --finished": _usage, "summary --history": _summary}


class Witness:
    def __init__(self, resources, config, pool, log):
        self.answers = Counter()
        """How many were complete, incomplete, refused or excused."""
        self.wrong = []
        self._config, self._pool, self._log = config, pool, log
        self._destroyed_at = self._noticed_at = 0
        """When stored records were last destroyed, and when an answer first showed it."""
        # A period that ends within that time counts as one up to now, which may lack the last poll. Without it,
        # the questions can follow right behind the counts, where an answer is most likely to be wrong.
        resources.enter_context(patch.object(doubts, "NOW_SECONDS", 0))
        resources.enter_context(patch.object(api, "log", logging.Logger("remarks", logging.ERROR)))

    @contextmanager
    def asking(self):
        stop = threading.Event()
        thread = threading.Thread(target=self._keep_asking, args=[stop])
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    @contextmanager
    def destroying(self, *, with_state=False):
        """Around a fault that takes records from the store. If the state goes with them, no count is needed to know."""
        self._destroyed_at = self._noticed_at = math.inf
        yield
        self._destroyed_at = time.time()
        if with_state:
            self._noticed_at = time.time()

    def doubts(self, until):
        """Why the answers about all the time until then are not complete."""
        until = max(until, self._pool.began + 1)
        while self._pool.is_blurred(until):
            until += 1
        time.sleep(max(0, until - time.time()))
        for name in QUESTIONS:
            if not (result := self._ask(name, self._pool.began, until)).complete:
                yield f"{name} is not complete: {result.remarks}"

    def _keep_asking(self, stop):
        """Each period is asked about until it is complete, so that the first such answer is seen."""
        edge, pause = int(time.time()), 0
        while not stop.wait(pause):
            began, name = time.monotonic(), random.choice(list(QUESTIONS))
            since, until = self._pool.began, edge
            if is_anywhere := random.random() < 0.3:
                since, until = sorted(random.sample(range(since - 1, int(time.time()) + 1), 2))
            try:
                is_done = self._pool.is_blurred(until) or self._ask(name, since, until).complete
                edge = int(time.time()) if is_done and not is_anywhere else edge
            except UnavailableError:
                self.answers["refused"] += 1
            except Exception as error:
                self._note_wrong(f"{name} raised {error!r}")
            pause = min(3, max(0.2, 6 * (time.monotonic() - began)))

    def _ask(self, name, since, until):
        asked_at = time.time()
        result, sums = QUESTIONS[name](since=since, until=until, config=self._config)
        found, jobs = (sums.get("jobs") or 0, sums.get("core_hours") or 0), self._pool.ended(since, until)
        is_excused = self._is_excused(result, until, asked_at)
        if result.complete and found != (jobs, 2 * jobs):
            if is_excused:
                self.answers["excused"] += 1
                return result
            period = " to ".join(time.strftime("%T", time.localtime(each)) for each in (since, until))
            self._note_wrong(f"{name} for {period} is marked complete with {found[0]} of {jobs} jobs")
        self.answers["complete" if result.complete else "incomplete"] += 1
        return result

    def _is_excused(self, result, until, asked_at):
        """Records that are destroyed behind condorbus's back cannot be missed before the next count is judged.

        So an answer is excused only if its period ended before they went, since a later one rests on a later
        count, and only until some answer shows that count: by its gap, or by being complete for such a period.
        """
        ended = self._destroyed_at
        has_gap = any("the store lacks" in doubt.cause for doubt in result.doubts)
        if asked_at > ended and (has_gap or (result.complete and until > ended)):
            self._noticed_at = min(self._noticed_at, time.time())
        return until <= ended and asked_at < self._noticed_at

    def _note_wrong(self, what):
        self._log(f"WRONG: {what}")
        self.wrong.append(what)
