"""Whether the broker and the search server answer."""

from collections.abc import Callable
from contextlib import closing

from condorbus.common.bus import open_bus
from condorbus.common.config.settings import Config
from condorbus.common.errors import AccessDeniedError, CondorbusError
from condorbus.common.messages.events import CheckResult
from condorbus.common.messages.topics import RECORDS
from condorbus.consumers.store import open_store

SEARCH_SERVER = "search server"


def check_servers(config: Config) -> list[CheckResult]:
    def ask_broker() -> None:
        with closing(open_bus(config)) as bus:
            bus.depth(RECORDS)

    def ask_search() -> None:
        with closing(open_store(config)) as store:
            store.check()

    servers = (("broker", config.broker, ask_broker), (SEARCH_SERVER, config.search, ask_search))
    return [_result(name, ask) for name, url, ask in servers if url]


def _result(name: str, ask: Callable[[], None]) -> CheckResult:
    try:
        ask()
    except AccessDeniedError as error:
        return CheckResult(name, "CRITICAL", str(error), "correct the account in its URL")
    except CondorbusError as error:
        return CheckResult(name, "CRITICAL", str(error), "see that it runs, and that its URL is right")
    return CheckResult(name, "OK", "it answers and accepts our credentials")
