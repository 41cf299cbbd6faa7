"""The options that every command takes, before or after its name."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any

import typer

from condorbus.common.config import loading
from condorbus.common.config.settings import Config
from condorbus.common.units import TIMES

from .help import Command
from .output import logs
from .output.printing import Format, is_terminal


def _usable(context: typer.Context, output: str | None) -> str | None:
    """`--json` is eager, so it has been read by now."""
    if output and context.params.get("as_json"):
        raise typer.BadParameter("give --json or --format, not both")
    if output == Format.parquet and is_terminal():
        raise typer.BadParameter("Parquet is not for a terminal; add `> rows.parquet` to the command")
    return output


COMMANDS = typer.Typer(add_completion=False, rich_markup_mode=None)
Function = Callable[..., None]
AsJson = Annotated[bool, typer.Option("--json", is_eager=True, help="Print JSON.")]
Output = Annotated[
    Format | None,
    typer.Option("--format", callback=_usable, help="A table for people, or exact values for programs."),
]
Kinds = Annotated[str | None, typer.Option(metavar="KIND,...", help="The kinds of ad to read.")]
Timeout = Annotated[
    str | None, typer.Option(metavar="S", help="Give up on a daemon that is silent for this long.")
]
Since = Annotated[str | None, typer.Option(metavar="TIME", help=f"Only from this time on: {TIMES}.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Only before this time.")]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="QUERY",
        help="A ClassAd expression, or the short form 'Owner=ann and Memory>=16G'. Repeatable.",
    ),
]
AdFiles = Annotated[
    list[str] | None,
    typer.Option("--ads", metavar="FILE", help="Read saved ads; - is standard input. Repeatable."),
]
Stored = Annotated[
    bool, typer.Option("--stored", help="Read the store, even though --pool names collectors.")
]


def _option(name: str, metavar: str, text: str, value_type: object = str | None) -> inspect.Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text, show_default=False)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[value_type, option]
    )


_COMMON = (
    _option("config", "FILE", "A TOML config file."),
    _option(
        "pool",
        "NAME=HOSTS",
        "A pool and its collectors, or just the name of a known pool. Repeatable.",
        list[str] | None,
    ),
    _option("broker", "URL", "RabbitMQ, as amqp[s]://user@host/. Default: a SQLite bus."),
    _option("search", "URL", "Elasticsearch or OpenSearch, as http[s]://host:9200. Default: a SQLite store."),
    _option("data_dir", "DIR", "Where the SQLite files and checkpoints are kept."),
    _option("namespace", "NAME", "Keeps one set of data apart from others. Default: condorbus."),
    _option("timezone", "ZONE", "For dates, days and months, such as America/Chicago. Default: UTC."),
    _option("log_format", "text|json", "The format of the log. Default: text."),
    inspect.Parameter(
        "verbose",
        inspect.Parameter.KEYWORD_ONLY,
        default=False,
        annotation=Annotated[bool, typer.Option("--verbose", "-v", help="Log every poll.")],
    ),
)
_CONTEXT = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)


class Options:
    """What the common options said."""

    def __init__(self) -> None:
        self.flags: dict[str, str | None] = {}
        self.pools: list[str] = []
        self.verbose = False

    def load(self, **more: str | None) -> Config:
        config = loading.load(self.flags | more, self.pools)
        logs.set_up(self.verbose, config.log_format)
        return config

    def chosen_pools(self, config: Config) -> list[str]:
        """The names that `--pool` gave. None of them means all pools, whatever the config lists."""
        return list(config.pools) if self.pools or loading.pools_from_environment() else []

    def is_live(self, config: Config, *, by_default: bool = False) -> bool:
        """Whether `--pool` leads to collectors: by hosts, or by a pool of the config.

        Any other bare name is that of a stored pool. `by_default`, the config's pools count with no flag.
        """
        values = self.pools or loading.pools_from_environment()
        if not values:
            return by_default and bool(config.pools)
        return any(
            loading.names_collectors(value) or pool.collectors != [value]
            for value, pool in zip(values, config.pools.values(), strict=True)
        )


def command(
    name: str, app: typer.Typer = COMMANDS, cls: type[Command] = Command
) -> Callable[[Function], Function]:
    """Registers a function whose first parameter takes the `Options`."""
    return lambda function: app.command(name, cls=cls)(_with_common_options(function))


def group(app: typer.Typer) -> Callable[[Function], Function]:
    return lambda function: app.callback()(_with_common_options(function))


def _with_common_options(function: Function) -> Function:
    @functools.wraps(function)
    def run(context: typer.Context, verbose: bool, pool: list[str] | None, **arguments: Any) -> None:
        options = context.ensure_object(Options)
        options.pools += pool or []
        options.verbose |= verbose
        for parameter in _COMMON:
            if (value := arguments.pop(parameter.name, None)) is not None:
                options.flags[parameter.name] = value
        # Before the config is read, so that an error in it comes in the right form.
        logs.set_up(
            options.verbose, options.flags.get("log_format") or os.environ.get("CONDORBUS_LOG_FORMAT")
        )
        function(options, **arguments)

    parameters = [*list(inspect.signature(function).parameters.values())[1:], _CONTEXT, *_COMMON]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
