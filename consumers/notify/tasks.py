"""The work of a round: each rule and each survey, for each pool."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError
from condorbus.common.messages.findings import Happening
from condorbus.common.system import clock
from condorbus.consumers.health.freshness import LastPoll, last_polls
from condorbus.consumers.reports.capacity.rollups import roll_up
from condorbus.consumers.store import Put, Store

from .bursts import find_bursts
from .census import count_daemons, count_machines
from .letters import Letter
from .owners import write_to_owners
from .watch import NotKnownError, Rule, Symptom, Watch

log = logging.getLogger(__name__)
Item = Symptom | Happening | Letter | Put


class Task(NamedTuple):
    """A rule, or a survey, which keeps the timeline or the roll-ups, or writes letters."""

    name: str
    work: Callable[[Watch], Iterable[Item]]
    interval: float
    pool: str = ""
    rule: Rule | None = None

    @property
    def key(self) -> str:
        return f"{self.name}:{self.pool}"


class Outcome(NamedTuple):
    task: Task
    items: list[Item] | None
    """None if nothing can be told."""
    seconds: float
    error: str = ""


def polls_by_pool(store: Store) -> dict[str, list[LastPoll]]:
    found = defaultdict[str, list[LastPoll]](list)
    for pool, last in last_polls(store):
        found[pool].append(last)
    return found


def tasks_of(config: Config, rules: Mapping[str, Rule], pools: Iterable[str]) -> Iterator[Task]:
    """The surveys come first, since rules read what they store."""
    pools = list(pools)
    for pool in pools:
        yield Task("daemons", count_daemons, 30, pool)
        yield Task("machines", count_machines, 60, pool)
        yield Task("bursts", find_bursts, 60, pool)
        yield Task("capacity", _roll_up, 600, pool)
        for name, each in config.notify.items():
            if each.owners and (each.pools is None or pool in each.pools):
                yield Task(f"notify.{name}", partial(write_to_owners, name, each), 60, pool)
    for name, rule in rules.items():
        for pool in pools if rule.of_pool else [""]:
            if not pool or rule.pools is None or pool in rule.pools:
                yield Task(name, rule.symptoms, rule.interval, pool, rule)


def _roll_up(watch: Watch) -> Iterable[Item]:
    roll_up(watch.store, watch.config, watch.pool)
    return ()


def carry_out(task: Task, watch: Watch) -> Outcome:
    """A rule that fails, even by a bug, must stop neither the others nor the indexer beside it."""
    began, items, error, rule = time.monotonic(), None, "", task.rule
    # One collector of several is a warning, and hides nothing.
    own = (each for each in watch.findings if each.pool in ("", task.pool))
    causes = {each.rule for each in own if not (each.rule == "collector_down" and each.subject)}
    try:
        if not (rule and causes.intersection(rule.unless)):
            threshold = (rule and rule.threshold) or 0
            items = list(task.work(replace(watch, rule=task.name, threshold=threshold, now=clock.now())))
    except NotKnownError:
        pass
    except CondorbusError as failure:
        error = str(failure)
    except Exception as failure:
        log.exception("the rule %s crashed", task.key)
        error = f"it crashed: {type(failure).__name__}: {failure}"
    return Outcome(task, items, time.monotonic() - began, error)
