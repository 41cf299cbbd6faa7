"""Prints a question's result, or a command's rows, in the form that `--format` asks for."""

import sys
import tempfile
from collections.abc import Iterable, Sequence
from datetime import UTC, tzinfo
from typing import TYPE_CHECKING

import msgspec

from condorbus.common.ads.values import Ad
from condorbus.consumers.engine.result import Column, columns_in
from condorbus.consumers.engine.tables import Block, Paragraph, Remark, Table

from .printing import Format, is_terminal, print_csv, print_json, print_paragraph, print_table, say

if TYPE_CHECKING:
    from condorbus.consumers.engine.dataset import Dataset
    from condorbus.consumers.engine.question import Question


def is_for_people(output: Format | None) -> bool:
    return output is Format.table or (output is None and is_terminal())


def print_answer(question: "Question", data: "Dataset", output: Format | None, *, as_json: bool) -> None:
    """Then come its remarks, on standard error."""
    if question.in_a_pipe and not (output or is_terminal()):
        output = Format(question.in_a_pipe)
    if as_json:
        result = question.answer(data)
        print_json(result.rows if result.verdict is msgspec.UNSET else result.rows[0], indent=2)
    elif output and output is not Format.table:
        result, rows = question.stream(data)
        _print_records(output, result.columns, rows, getattr(question, "kind", ""))
    else:
        question = question.for_table()
        result = question.answer(data)
        print_blocks(output, question.blocks(result, for_people=is_for_people(output)), data.zone)
    for remark in result.remarks:
        say(remark)


def print_rows(
    output: Format | None,
    tables: Iterable[Table],
    records: Sequence[Ad] | None = None,
    names: Sequence[str] = (),
    zone: tzinfo = UTC,
) -> None:
    """Prints the tables, or in another format the `records`, which by default are the one table's rows.

    CSV and Parquet of records begin with the columns `names`, even when there are no rows.
    """
    if output is None or output is Format.table:
        print_blocks(output, tables, zone)
    elif records is not None:
        described = {each.name: each for table in tables for each in table.described}
        _print_records(output, [described.get(c.name, c) for c in columns_in(records, *names)], records)
    else:
        [table] = tables
        if output is Format.csv:
            print_csv(table.names, table.rows)
        else:
            rows = (dict(zip(table.names, row, strict=True)) for row in table.rows)
            _print_records(output, table.described, rows)


def print_blocks(output: Format | None, blocks: Iterable[Block], zone: tzinfo) -> None:
    for block in blocks:
        if isinstance(block, Remark):
            say(block.text)
        elif isinstance(block, Paragraph):
            print_paragraph(*block)
        else:
            print_table(block, zone, for_people=is_for_people(output))


def _print_records(output: Format, columns: Sequence[Column], rows: Iterable[Ad], kind: str = "") -> None:
    if output is Format.jsonl:
        for row in rows:
            print_json(row)
    elif output is Format.parquet:
        from condorbus.consumers.engine.parquet import write_parquet

        write_parquet(sys.stdout.buffer, columns, rows, kind)
    elif names := [each.name for each in columns]:
        print_csv(names, (map(row.get, names) for row in rows))
    else:
        _print_whole_ads(rows)


def _print_whole_ads(documents: Iterable[Ad]) -> None:
    """As CSV. The headings are known only after the last ad, so the ads wait on disk."""
    names: dict[str, str] = {"pool": "pool", "key": "key"}
    with tempfile.TemporaryFile() as spool:
        for document in documents:
            names.update({name.lower(): name for name in document})
            spool.write(
                msgspec.json.encode({name.lower(): value for name, value in document.items()}) + b"\n"
            )
        spool.seek(0)
        order = ["pool", "key", *sorted(names.keys() - {"pool", "key"})]
        rows = (map(msgspec.json.decode(line).get, order) for line in spool)
        print_csv([names[lower] for lower in order], rows)
