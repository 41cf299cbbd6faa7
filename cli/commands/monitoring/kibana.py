"""`kibana`."""

import sys
from typing import Annotated

import typer

from condorbus.cli.help import Group
from condorbus.cli.options import COMMANDS, Options, Output, command, group
from condorbus.cli.output.printing import say
from condorbus.cli.output.results import print_rows
from condorbus.common.errors import UsageError
from condorbus.consumers.engine.tables import Table
from condorbus.consumers.export.kibana.client import Client
from condorbus.consumers.export.kibana.objects import Flavour, as_ndjson, saved_objects

app = typer.Typer(cls=Group, no_args_is_help=True, rich_markup_mode=None)
COMMANDS.add_typer(app, name="kibana")


@group(app)
def _kibana(options: Options) -> None:
    """Data views, searches and dashboards for Kibana and OpenSearch Dashboards."""


@command("export", app)
def export(
    options: Options,
    flavour: Annotated[Flavour, typer.Option("--for", help="The server to write for.")] = Flavour.kibana,
) -> None:
    """Write the saved objects as NDJSON. Needs no server."""
    sys.stdout.buffer.write(as_ndjson(saved_objects(options.load().namespace, flavour)))


@command("install", app)
def install(
    options: Options,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="As http[s]://user@host:5601, perhaps with /s/SPACE."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace objects that are there, and any edits to them.")
    ] = False,
    flavour: Annotated[
        Flavour | None, typer.Option("--for", help="The kind of server. Default: ask it.")
    ] = None,
    output: Output = None,
) -> None:
    """Create the saved objects that the server does not have yet."""
    config = options.load(kibana=url)
    if not config.kibana:
        raise UsageError("say where Kibana is: --url http://localhost:5601")
    with Client(config.kibana, config.kibana_access) as client:
        objects = saved_objects(config.namespace, flavour or client.flavour())
        written = client.install(objects, overwrite=overwrite)
        completed = client.complete_fields(objects)
    rows = [
        (kind, sum(each["type"] == kind for each in written), sum(each["type"] == kind for each in objects))
        for kind in dict.fromkeys(each["type"] for each in objects)
    ]
    print_rows(output, [Table("", ("type", "written", "of"), rows)])
    if completed:
        say(f"Added missing fields to {len(completed)} index patterns.")
    if len(written) < len(objects):
        say("What was there already keeps its edits. After an upgrade, --overwrite replaces it.")
    say(f"The dashboards are at {client.place}/app/dashboards")
