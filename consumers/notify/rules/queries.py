"""A site's own rules: a query, and a threshold for its one figure."""

import re
from collections.abc import Iterator

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.readable import exact, with_commas
from condorbus.common.config.settings import Config, RuleOptions
from condorbus.common.errors import UsageError
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.notify.watch import NotKnownError, Symptom, Watch
from condorbus.consumers.reports.query.question import Query


def checked(name: str, options: RuleOptions) -> RuleOptions:
    """Raises UsageError, as far as that needs no store."""
    try:
        if not re.fullmatch(r"[a-z0-9_-]{1,60}", name):
            raise UsageError("its name must be 1 to 60 of a-z, 0-9, _ and -")
        if (options.above is None) == (options.below is None):
            raise UsageError("give either `above` or `below`")
        if len((query := _query(options)).show) != 1:
            raise UsageError("`show` must be one figure, such as count or sum(Cpus)")
        if query.is_past and not options.since:
            raise UsageError(f'{query.kind} are records, so say how far back to look, as in since = "1h"')
        query.stream(Dataset(Config(), None))
    except UsageError as error:
        raise UsageError(f"rules.{name}: {error}") from error
    return options


def symptoms(options: RuleOptions, watch: Watch) -> Iterator[Symptom]:
    """One for each group. Too little is no finding where the figure may lack something."""
    result = (query := _query(options)).answer(watch.data)
    # A misspelt name matches nothing, which would switch the rule off without a word.
    if slips := [each for each in result.remarks if "did you mean" in each.lower()]:
        raise UsageError(slips[0].rstrip(".?"))
    if options.below is not None and not result.complete:
        raise NotKnownError
    column, is_low = result.columns[-1], options.below is not None
    limit = (options.below if is_low else options.above) or 0
    rows = [row for row in result.rows if isinstance(row[column.name], int | float)]
    values = {", ".join(exact(row[each]) or NONE for each in query.by): row[column.name] for row in rows}
    # A group that has lost its last ad has no row.
    values = dict.fromkeys(watch.seen(watch.rule) if is_low else (), 0) | values
    link = watch.link("query", query.kind, where=query.where, since=query.since, by=",".join(query.by))
    for subject, value in sorted(values.items(), key=lambda each: each[1], reverse=not is_low):
        if value < limit if is_low else value > limit:
            of = f"{query.kind}{f' where {options.where}' * bool(options.where)}{f', for {subject},' * bool(subject)}"
            says = f"The {column.name} of {of} is {with_commas(value, column.unit)}"
            says += f", which is {'below' if is_low else 'above'} {with_commas(limit, column.unit)}."
            yield Symptom(
                subject, f"{options.says} {says}".strip(), options.remedy, link.but(show=options.show)
            )


def _query(options: RuleOptions) -> Query:
    since = f"{options.since:f}s" if options.since else None
    return Query.of(
        kind=options.kind, where=options.where or None, since=since, by=options.by, show=options.show
    )
