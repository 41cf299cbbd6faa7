"""`schema`."""

from typing import Annotated

import typer

from condorbus.cli.options import Options, command
from condorbus.cli.output.printing import print_json
from condorbus.common.config.loading import unknown
from condorbus.common.messages.schemas import CHANNELS, asyncapi, json_schema


@command("schema")
def schema(
    options: Options,
    channel: Annotated[
        str | None, typer.Argument(metavar="CHANNEL", help="A stream, or a kind of event such as poll.")
    ] = None,
) -> None:
    """Print the AsyncAPI document of all topics, or the JSON Schema of one."""
    if channel is not None and channel not in CHANNELS:
        raise unknown("channel", channel, CHANNELS)
    print_json(json_schema(channel) if channel else asyncapi(options.load().namespace), indent=2)
