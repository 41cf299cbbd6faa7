"""Makes a command of a question's declaration."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

import msgspec
import typer

from condorbus.cli.options import AdFiles, AsJson, Options, Output, Stored, Timeout, command
from condorbus.cli.output.printing import Format
from condorbus.cli.output.results import print_answer
from condorbus.cli.sources import has_only_local_pool, open_dataset
from condorbus.common.ads.kinds import KINDS
from condorbus.consumers.engine.question import Option, Texts
from condorbus.consumers.reports import question_named

_OF_ALL = {"as_json": (AsJson, False), "output": (Output, None)}
_OF_FILES = {"ads": (AdFiles, None)}
_OF_POOLS = {"stored": (Stored, False), "timeout": (Timeout, None)}


@cache
def add_command(
    name: str, act: Callable[..., bool] | None = None, printer: Callable[..., None] | None = None
) -> None:
    """The parameters of `act`, after its `Options`, are options too. It returns True if they were all to be done.

    A `printer` takes the place of `print_answer`, and its `output` is the option `--format`.
    """
    declared = question_named(name)
    of_act = list(inspect.signature(act).parameters.values())[1:] if act else []

    def ask(
        options: Options,
        as_json: bool,
        output: Format | None,
        ads: list[str] | None = None,
        stored: bool = False,
        timeout: str | None = None,
        **given: Any,
    ) -> None:
        if act and act(options, **{each.name: given.pop(each.name) for each in of_act}):
            return
        config, question = options.load(timeout=timeout), declared.of(**given)
        live = not (ads or stored) and question.is_live
        live = live and (
            options.is_live(config) or (question.finds_pool and has_only_local_pool(options, config))
        )
        with open_dataset(options, config, ads, live=live, unwanted=question.unwanted) as data:
            (printer or print_answer)(question, data, output, as_json=as_json)

    shared = (
        _OF_ALL | (_OF_FILES if declared.reads_files else {}) | (_OF_POOLS if declared.reads_pools else {})
    )
    if printer:
        shared["output"] = inspect.signature(printer).parameters["output"].annotation, None
    parameters = [_parameter("options", Options, None), *map(_of_option, declared.options()), *of_act]
    parameters += [_parameter(each, *shared[each]) for each in shared]
    ask.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    ask.__doc__ = declared.__doc__
    command(name)(ask)


def _parameter(name: str, annotation: object, default: object) -> inspect.Parameter:
    default = inspect.Parameter.empty if default is msgspec.NODEFAULT else default
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _of_option(option: Option) -> inspect.Parameter:
    kind: Any = list[str] if option.type == Texts else option.type
    if option.is_argument:
        kinds = (lambda: [*KINDS, "events", "summary"]) if option.metavar == "KIND" else None
        about = typer.Argument(metavar=option.metavar, help=option.text, autocompletion=kinds)
    else:
        about = typer.Option(f"--{option.name}", metavar=option.metavar or None, help=option.text)
    if kind is bool or option.default is msgspec.NODEFAULT:
        return _parameter(option.name, Annotated[kind, about], option.default)
    return _parameter(option.name, Annotated[kind | None, about], None)
