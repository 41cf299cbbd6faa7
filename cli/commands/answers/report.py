"""`report`, which prints a document, or sends one of the config's."""

from enum import StrEnum
from typing import Annotated

import typer

from condorbus.cli.commands.answers import questions
from condorbus.cli.options import Options
from condorbus.cli.output.printing import Format, print_bytes, say
from condorbus.cli.output.results import print_answer
from condorbus.common.errors import UsageError
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.reports.report import documents
from condorbus.consumers.reports.report.question import Report

Form = StrEnum("Form", ["text", "html", *Format])  # type: ignore[misc]


def add_command(name: str) -> None:
    questions.add_command(name, _act, _print)


def _act(
    options: Options,
    *,
    send: Annotated[str, typer.Option(metavar="NAME", help="Send [reports.NAME] of the config now.")] = "",
) -> bool:
    if send:
        from condorbus.consumers.notify.schedules import send_now

        say(
            f"The report was sent to {', '.join(f'notify.{each}' for each in send_now(options.load(), send))}."
        )
    return bool(send)


def _print(
    question: Report,
    data: Dataset,
    output: Annotated[
        Form | None,
        typer.Option(
            "--format", help="The document as text or html. The others are for --table, or the main figures."
        ),
    ],
    *,
    as_json: bool,
) -> None:
    if question.table and output == "html":
        raise UsageError("--format html is for the whole report; leave out --table")
    if as_json or question.table or output not in (None, "text", "html"):
        print_answer(
            question, data, Format(output.replace("text", "table")) if output else None, as_json=as_json
        )
    else:
        write = documents.as_html if output == "html" else documents.as_text
        print_bytes(write(question.answer(data)).encode())
