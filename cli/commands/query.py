"""`query`."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Annotated

import msgspec
import typer

from condorbus.cli.options import AdFiles, Options, Stored, Timeout, command
from condorbus.cli.output import Format, is_terminal, print_csv, print_json, print_table, say
from condorbus.cli.sources import Failures, open_source
from condorbus.cli.tables import warn_of_old
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.config.addresses import split_list
from condorbus.common.config.loading import unknown
from condorbus.common.errors import UsageError
from condorbus.consumers.documents.fields import Fields
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.questions.direct import documents_of, what_to_read, with_groups
from condorbus.consumers.questions.lookup import Filter, Lookup, columns_of
from condorbus.consumers.store import open_store
from condorbus.consumers.store.indices import PIPELINE_FIELDS, patterns_of

TABLE_ROWS = 50


@command("query")
def query(
    options: Options,
    kind: Annotated[str, typer.Argument(metavar="KIND", help=f"{', '.join(KINDS)} or events.")],
    where: Annotated[
        list[str] | None, typer.Option(metavar="TEST", help="Such as 'Cpus>=4' or 'Name~gpu'. Repeats.")
    ] = None,
    columns: Annotated[str | None, typer.Option(metavar="ATTR,...", help="Show only these.")] = None,
    output: Annotated[
        Format | None, typer.Option("--format", help="Default: table in a terminal, jsonl in a pipe.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help=f"Default: all, or {TABLE_ROWS} in a table.")
    ] = None,
    ads: AdFiles = None,
    stored: Stored = False,
    timeout: Timeout = None,
) -> None:
    """Show ads: what is alive now, or records, newest first."""
    config, kind = options.load(timeout=timeout), kind.lower()
    if kind not in (*KINDS, "events"):
        raise unknown("kind", kind, (*KINDS, "events"))
    if ads and kind == "events":
        raise UsageError("events are in the store, not in files of ads")
    output = output or (Format.table if is_terminal() else Format.jsonl)
    limit = TABLE_ROWS if limit is None and output is Format.table else limit
    names = split_list(columns or "")
    if not names and output is Format.table:
        names = columns_of(kind)

    def narrowed(chosen: Filter) -> Filter:
        for condition in where or ():
            chosen.narrow(condition)
        names[:] = [field.name if (field := chosen.field(name)) else name for name in names]
        return chosen

    is_past = kind == "events" or KINDS[kind].record
    if kind in KINDS and (ads or (options.is_live(config) and not stored and not is_past)):
        failures, fitter = Failures(), Fitter(None, config.index)
        with open_source(options, config, ads, live=True) as source:
            read = failures.read(source, kind, *what_to_read(kind, narrowed(Filter()), names))
            made = [made for each in read for made in documents_of(with_groups(source, each), config, fitter)]
            # Only now is it known how each attribute is spelt and typed.
            found = list(filter(narrowed(Filter(fitter.fields)).passes, made))
            _show(found, lambda: len(found), names, output, limit)
        failures.finish()
        return
    with closing(open_store(config)) as store:
        store.check()
        chosen = narrowed(
            Filter(Fields(store, config.index)) if kind in KINDS else Filter(own=PIPELINE_FIELDS)
        )
        pattern = patterns_of(KINDS[kind])[0] if kind in KINDS else "events-*"
        lookup = Lookup(store, pattern, chosen, options.chosen_pools(config))
        if not is_past:
            warn_of_old(store, options.chosen_pools(config), kind)
        _show(lookup.documents("newest" if is_past else "key"), lookup.count, names, output, limit)


def _show(
    found: Iterable[Ad], count: Callable[[], int], names: list[str], output: Format, limit: int | None
) -> None:
    remaining = islice(found, limit)
    if (first := next(remaining, None)) is None:
        say("Nothing matches. `condorbus status` shows what has been polled.")
    documents = chain([] if first is None else [first], remaining)
    if output is Format.table:
        rows = list(_cells(documents, names))
        print_table("", names, rows)
        if len(rows) == limit and (total := count()) > len(rows):
            say(f"{len(rows)} of {total}; see more with --limit, or all with --format jsonl")
    elif output is Format.jsonl:
        chosen = (dict(zip(names, row, strict=True)) for row in _cells(documents, names))
        for document in chosen if names else documents:
            print_json(document)
    elif names:
        print_csv(names, _cells(documents, names))
    else:
        _print_all_as_csv(documents)


def _cells(documents: Iterable[Ad], names: list[str]) -> Iterator[list[object]]:
    for document in documents:
        by_lower_name = {name.lower(): value for name, value in document.items()}
        yield [by_lower_name.get(name.lower()) for name in names]


def _print_all_as_csv(documents: Iterable[Ad]) -> None:
    """The headings are known only after the last ad, so the ads wait on disk."""
    names: dict[str, str] = {"pool": "pool", "key": "key"}
    with tempfile.TemporaryFile() as spool:
        for document in documents:
            names.update({name.lower(): name for name in document})
            spool.write(msgspec.json.encode(document) + b"\n")
        spool.seek(0)
        headings = ["pool", "key", *(names[lower] for lower in sorted(names.keys() - {"pool", "key"}))]
        print_csv(headings, _cells(map(msgspec.json.decode, spool), headings))
