"""`serve`."""

import threading
from contextlib import closing
from typing import Annotated

import typer

from condorbus.cli.options import Options, command
from condorbus.cli.output.printing import say
from condorbus.common.config.addresses import Address, parse_endpoint
from condorbus.common.config.settings import Config
from condorbus.common.system.stopping import stopping_on_signals
from condorbus.consumers.index.upgrade import upgrade_for_reading
from condorbus.consumers.store import open_store
from condorbus.consumers.web.admission import Admission
from condorbus.consumers.web.app import make_app
from condorbus.consumers.web.server import WebServer

PORT = 8618
PageAddress = Annotated[
    str | None,
    typer.Option(metavar="[HOST:]PORT", help=f"Where to serve the page. Default: 127.0.0.1:{PORT}."),
]
Open = Annotated[
    bool,
    typer.Option("--open", help="Answer every account, not only those that may read the data directory."),
]


@command("serve")
def serve(options: Options, listen: PageAddress = None, is_open: Open = False) -> None:
    """Show the pools, jobs and usage in a browser, and as a JSON API. It only reads."""
    config, stop = options.load(page_listen=listen, page_open="true" if is_open else None), threading.Event()
    with closing(open_store(config)) as store:
        store.check()
        upgrade_for_reading(store, config)
    with (
        stopping_on_signals(stop, 0),
        open_page(config, page_address(config.page_listen), options.chosen_pools(config)),
    ):
        while not stop.wait(1):
            pass


def page_address(listen: str | None) -> Address:
    return parse_endpoint("--listen", listen or str(PORT), PORT)


def open_page(config: Config, address: Address, pools: list[str] | None = None) -> WebServer:
    admission = Admission(config)
    server = WebServer(address, make_app(config, pools or []), None if config.page_open else admission)
    remark = (
        ""
        if server.private and not config.page_open
        else ", with no login: whoever can reach it reads every ad"
    )
    say(f"Serving {server.url}{remark}")
    return server
