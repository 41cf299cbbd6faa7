"""Prints the answer to a question, and then what a person should know about it."""

import tempfile
from collections.abc import Iterable

import msgspec

from condorbus.common.ads.measures import unit_of
from condorbus.common.ads.values import Ad
from condorbus.consumers.reports.query.answer import Answer
from condorbus.consumers.reports.query.grouping import Grouping
from condorbus.consumers.reports.query.listing import usual_columns

from .printing import Format, Measure, print_csv, print_json, print_table, say

TABLE_ROWS = 50


def print_answer(answer: Answer, output: Format) -> None:
    names = answer.shape.names
    if output is Format.table:
        _print_table(answer, list(answer.rows()))
    elif output is Format.jsonl:
        for row in answer.rows():
            print_json(row)
    elif names:
        print_csv(names, (list(row.values()) for row in answer.rows()))
    else:
        _print_all_as_csv(answer.rows())
    for remark in answer.remarks():
        say(remark)


def _print_table(answer: Answer, rows: list[Ad]) -> None:
    question, shape = answer.question, answer.shape
    names = shape.names or usual_columns(question.kind, answer.asked_about, rows)
    units = [
        shape.unit(name) if isinstance(shape, Grouping) else unit_of(name.rpartition(".")[2], question.kind)
        for name in names
    ]
    cells = [
        [Measure(row.get(n), unit, answer.zone) for n, unit in zip(names, units, strict=True)] for row in rows
    ]
    print_table("", names, cells, for_people=True)
    if len(rows) == question.limit and (total := answer.total()) != question.stop:
        of = "shown, and there may be more" if total is None else f"of {total}"
        say(f"{len(rows)} {of}; see more with --limit, or all with --format jsonl")


def _print_all_as_csv(documents: Iterable[Ad]) -> None:
    """The headings are known only after the last ad, so the ads wait on disk."""
    names: dict[str, str] = {"pool": "pool", "key": "key"}
    with tempfile.TemporaryFile() as spool:
        for document in documents:
            names.update({name.lower(): name for name in document})
            spool.write(
                msgspec.json.encode({name.lower(): value for name, value in document.items()}) + b"\n"
            )
        spool.seek(0)
        order = ["pool", "key", *sorted(names.keys() - {"pool", "key"})]
        rows = ([*map(msgspec.json.decode(line).get, order)] for line in spool)
        print_csv([names[lower] for lower in order], rows)
