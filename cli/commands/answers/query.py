"""`query`."""

from contextlib import closing
from typing import Annotated

import msgspec
import typer

from condorbus.cli.options import (
    AdFiles,
    At,
    Options,
    Since,
    Stored,
    Timeout,
    Timezone,
    Until,
    Where,
    command,
)
from condorbus.cli.output.answers import TABLE_ROWS, print_answer
from condorbus.cli.output.printing import Format, is_terminal
from condorbus.cli.output.tables import warn_of_old
from condorbus.common.ads.kinds import KINDS
from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.consumers.engine.terms import split_terms
from condorbus.consumers.reports.query.answer import Answer
from condorbus.consumers.reports.query.listing import usual_columns
from condorbus.consumers.reports.query.question import EVENTS, Question
from condorbus.consumers.reports.query.reading import answer_at_hand, what_to_read
from condorbus.consumers.store import open_store


def _terms(metavar: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=text)  # type: ignore[no-any-return]


@command("query")
def query(
    options: Options,
    kind: Annotated[
        str,
        typer.Argument(
            metavar="KIND", help=f"{', '.join(KINDS)} or {EVENTS}.", autocompletion=lambda: [*KINDS, EVENTS]
        ),
    ],
    jobs: Annotated[
        list[str] | None, typer.Argument(metavar="JOB", help="A job's id such as 42.0, or a cluster's.")
    ] = None,
    where: Where = None,
    since: Since = None,
    until: Until = None,
    at: At = None,
    timezone: Timezone = "UTC",
    by: Annotated[
        list[str] | None, _terms("ATTR,...", "One row for each combination. Also hour, day, week or month.")
    ] = None,
    show: Annotated[
        list[str] | None,
        _terms("FIGURE,...", "count, or sum, avg, min, max, distinct or p95 as in sum(CoreHr)."),
    ] = None,
    sort: Annotated[
        list[str] | None, _terms("NAME,...", "Attributes or figures; -NAME puts the largest first.")
    ] = None,
    columns: Annotated[list[str] | None, _terms("ATTR,...", "Show only these attributes.")] = None,
    output: Annotated[
        Format | None, typer.Option("--format", help="Default: table in a terminal, jsonl in a pipe.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help=f"Default: all, or {TABLE_ROWS} in a table.")
    ] = None,
    offset: Annotated[int, typer.Option(min=0, metavar="N", help="Skip the first N rows.")] = 0,
    ads: AdFiles = None,
    stored: Stored = False,
    timeout: Timeout = None,
) -> None:
    """Find, sort and group ads: the current slots, jobs and daemons, or records such as finished jobs."""
    config = options.load(timeout=timeout)
    output = output or (Format.table if is_terminal() else Format.jsonl)
    lists = {"by": by, "show": show, "sort": sort, "columns": columns}
    question = Question(
        kind=kind.lower(),
        jobs=tuple(jobs or ()),
        where=tuple(where or ()),
        since=since,
        until=until,
        at=at,
        timezone=timezone,
        **{name: split_terms(",".join(texts or ())) for name, texts in lists.items()},
        limit=TABLE_ROWS if limit is None and output is Format.table else limit,
        offset=offset,
    )
    if ads and (at or question.kind == EVENTS):
        raise UsageError(f"{'samples' if at else 'events'} are in the store, not in files of ads")
    if ads or (options.is_live(config) and not (stored or at or question.is_past)):
        _answer_directly(options, config, question, ads, output)
        return
    question = msgspec.structs.replace(question, pools=tuple(options.chosen_pools(config)))
    with closing(open_store(config)) as store:
        store.check()
        answer = Answer(question, config, store)
        if not (question.is_past or at):
            warn_of_old(store, list(question.pools), question.kind)
        print_answer(answer, output)


def _answer_directly(
    options: Options, config: Config, question: Question, ads: list[str] | None, output: Format
) -> None:
    # A question to the store needs none of the producers' code, which takes a while to load.
    from condorbus.cli.sources import Failures, open_source

    failures = Failures()
    reading = what_to_read(question, config, usual_columns(question.kind) if output is Format.table else [])
    with open_source(options, config, ads, live=True) as source:
        found = failures.read(source, question.kind, *reading)
        answer = answer_at_hand(question, config, source, found)
        print_answer(answer, output)
    failures.finish()
