"""Whether the broker and the search server answer, and whether the store lacks records."""

from collections.abc import Callable, Collection
from contextlib import closing

from condorbus.common.bus import open_bus
from condorbus.common.config.settings import Config
from condorbus.common.errors import AccessDeniedError, CondorbusError
from condorbus.common.messages.events import CheckResult
from condorbus.common.messages.topics import RECORDS
from condorbus.consumers.store import existing_store, open_store

from .freshness import last_polls
from .gaps import open_gaps


def check_servers(config: Config) -> list[CheckResult]:
    def ask_broker() -> None:
        with closing(open_bus(config)) as bus:
            bus.depth(RECORDS)

    def ask_search() -> None:
        with closing(open_store(config)) as store:
            store.check()

    servers = (("broker", config.broker, ask_broker), ("search server", config.search, ask_search))
    return [_finding(name, ask) for name, url, ask in servers if url]


def check_records(config: Config, pools: Collection[str]) -> list[tuple[str, CheckResult]]:
    """A finding for each pool that is polled and has gaps."""
    with existing_store(config) as store:
        gaps = open_gaps(store, pools) if store else []
        polled = {pool for pool, _ in last_polls(store, pools)} if store and gaps else set()
    found = []
    for pool in sorted(polled):
        if own := [gap for name, gap in gaps if name in (pool, "")]:
            more = f", and {len(own) - 1} more that `condorbus status` lists" if own[1:] else ""
            found.append((pool, CheckResult("records", "WARNING", own[0].describe() + more, own[0].remedy)))
    return found


def _finding(name: str, ask: Callable[[], None]) -> CheckResult:
    try:
        ask()
    except AccessDeniedError as error:
        return CheckResult(name, "CRITICAL", str(error), "correct the account in its URL")
    except CondorbusError as error:
        return CheckResult(name, "CRITICAL", str(error), "see that it runs, and that its URL is right")
    return CheckResult(name, "OK", "it answers and accepts our credentials")
