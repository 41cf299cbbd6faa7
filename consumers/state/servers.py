"""Whether the broker and the search server answer."""

from collections.abc import Callable
from contextlib import closing

from condorbus.common.bus import open_bus
from condorbus.common.config.settings import Config
from condorbus.common.errors import AccessDeniedError, CondorbusError
from condorbus.common.messages.events import Finding
from condorbus.common.messages.topics import RECORDS
from condorbus.consumers.store import open_store


def check_servers(config: Config) -> list[Finding]:
    def ask_broker() -> None:
        with closing(open_bus(config)) as bus:
            bus.depth(RECORDS)

    def ask_search() -> None:
        with closing(open_store(config)) as store:
            store.check()

    servers = (("broker", config.broker, ask_broker), ("search server", config.search, ask_search))
    return [_finding(name, ask) for name, url, ask in servers if url]


def _finding(name: str, ask: Callable[[], None]) -> Finding:
    try:
        ask()
    except AccessDeniedError as error:
        return Finding(name, "CRITICAL", str(error), "correct the account in its URL")
    except CondorbusError as error:
        return Finding(name, "CRITICAL", str(error), "see that it runs, and that its URL is right")
    return Finding(name, "OK", "it answers and accepts our credentials")
