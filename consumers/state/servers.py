"""Whether the broker and the search server answer."""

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

    findings = []
    for name, url, ask in (
        ("broker", config.broker, ask_broker),
        ("search server", config.search, ask_search),
    ):
        try:
            if url:
                ask()
                findings.append(Finding(name, "OK", "it answers and accepts our credentials"))
        except CondorbusError as error:
            denied = isinstance(error, AccessDeniedError)
            remedy = (
                "correct the account in its URL" if denied else "see that it runs, and that its URL is right"
            )
            findings.append(Finding(name, "CRITICAL", str(error), remedy))
    return findings
