"""`hostmap`."""

import sys
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from condorbus.cli.help import Group
from condorbus.cli.options import COMMANDS, AdFiles, AsJson, Options, Output, Timeout, command, group
from condorbus.cli.output.printing import print_json, say
from condorbus.cli.output.results import print_rows
from condorbus.cli.sources import open_dataset, say_doubts
from condorbus.common.errors import CondorbusError
from condorbus.consumers.engine.tables import Table
from condorbus.consumers.hostmap import entries as rules
from condorbus.consumers.hostmap import mapfile
from condorbus.consumers.hostmap.entries import Entry, find
from condorbus.consumers.hostmap.mapper import import_entries
from condorbus.consumers.hostmap.stored import stored_entries
from condorbus.consumers.store import open_store

MapFile = Annotated[Path, typer.Argument(metavar="FILE", help="A .json or .pkl file.")]
app = typer.Typer(cls=Group, no_args_is_help=True, rich_markup_mode=None)
COMMANDS.add_typer(app, name="hostmap")


@group(app)
def _hostmap(options: Options) -> None:
    """The map from each schedd's machine to its collectors."""


@command("show", app)
def show(
    options: Options,
    schedd: Annotated[
        str | None, typer.Argument(metavar="SCHEDD", help="A schedd's machine or name. Default: all.")
    ] = None,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Show the host map, or one schedd's entry."""
    config = options.load()
    with closing(open_store(config)) as store:
        store.check()
        entries = stored_entries(store, config.hostmap)
    pools = set(options.chosen_pools(config))
    chosen = [entry for _, entry in sorted(entries.items()) if not pools or pools & set(entry.pools)]
    if schedd is not None:
        if (entry := find(entries, schedd)) is None:
            raise CondorbusError(f"the host map has no schedd {schedd!r}")
        chosen = [entry]
    if not chosen:
        say("The host map is empty. It fills as `condorbus run` sees schedds.")
    if as_json:
        print_json({entry.machine: entry.hosts for entry in chosen}, indent=2)
    else:
        names = ("machine", "hosts", "source", "home_pool")
        records = [{name: getattr(entry, name) for name in names} for entry in chosen]
        print_rows(output, [host_table(chosen)], records, names)


@command("export", app)
def export(options: Options, file: MapFile) -> None:
    """Write the stored map to a file. Entries that only the file has are kept."""
    mapfile.check_name(file)
    config = options.load()
    with closing(open_store(config)) as store:
        store.check()
        entries = stored_entries(store, config.hostmap)
    written = mapfile.merge_entries(file, entries.values())
    say(f"{file} has {len(written)} entries.")


@command("import", app)
def import_file(options: Options, file: MapFile) -> None:
    """Add a file's entries to the stored map."""
    config, hosts = options.load(), mapfile.read(file)
    with closing(open_store(config)) as store:
        store.check()
        import_entries(store, hosts, config.origin)
    say(f"The map has all {len(hosts)} entries of {file}.")


@command("update", app)
def update(options: Options, file: MapFile, ads: AdFiles = None, timeout: Timeout = None) -> None:
    """Poll once and merge into a file, as a cron job would. Needs no store."""
    mapfile.check_name(file)
    config = options.load(timeout=timeout)
    before = mapfile.read(file, missing_ok=True)
    entries: dict[str, Entry] = {}
    with open_dataset(options, config, ads, live=True) as data:
        for found in data.read_all("schedd", rules.NEEDS):
            rules.observe(entries, found.pool, found.ads, found.observed_at)
        rules.configure(entries, config.hostmap)
        for entry in entries.values():
            rules.resolve(entry, {})
        after = mapfile.merge_entries(file, entries.values())
        # Cron mails whatever a job prints.
        if after != before and sys.stderr.isatty():
            say(
                f"{file} has {len(after)} entries, {sum(before.get(k) != v for k, v in after.items())} new or changed."
            )
        say_doubts(data, "schedd")


def host_table(entries: Iterable[Entry], title: str = "") -> Table:
    rows = [(entry.machine, " ".join(entry.hosts), entry.source, entry.home_pool) for entry in entries]
    return Table(title, ("machine", "collectors", "source", "home pool"), rows)
