"""What `rewrite` and `forget --records` share: they succeed only once the removed text is gone everywhere."""

import sys
from typing import Annotated

import typer

from condorbus.cli.output.printing import say
from condorbus.common.bus.base import Erasure
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError
from condorbus.consumers.state.queueowner import broker_of
from condorbus.consumers.store import Store

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask before records or a log of them are deleted.")]


def is_agreed(deed: str, erasure: Erasure, *, yes: bool) -> bool:
    for line in erasure.losses:
        say(line)
    if yes:
        return True
    print(f"This will {deed}, for good. Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def erase(config: Config, store: Store, erasure: Erasure) -> None:
    """Each is tried, whatever becomes of the other."""
    left = [*erasure.left]
    if not config.broker and (broker := broker_of(store)):
        left.append(
            f"the record log at {broker} may have it; give --broker, or if that is gone run `init --adopt-queues`"
        )
    for step in (erasure.carry_out, store.erase_deleted):
        try:
            step()
        except CondorbusError as error:
            left.append(str(error))
    if left:
        raise CondorbusError(
            f"the removed text is not gone everywhere: {'; '.join(left)}. Then run this again"
        )
