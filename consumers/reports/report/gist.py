"""The top of the report: its main figures, and what they come to in a few sentences."""

from collections.abc import Iterator, Mapping

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.measures import Unit
from condorbus.common.ads.readable import counted, readable, with_commas
from condorbus.common.ads.values import Ad
from condorbus.consumers.engine.result import Column, Result
from condorbus.consumers.reports.capacity.parts import PARTS, hours
from condorbus.consumers.reports.capacity.question import SHARE, TIME_SPENT
from condorbus.consumers.reports.usage.columns import column_of
from condorbus.consumers.summaries.figures import change, share, tidy

from .sections import Sections

FIGURES = {
    each.name: each
    for each in (
        Column("claimed_share", "of the pool's cores claimed", SHARE),
        Column("claimed_gpu_share", "of the pool's GPUs claimed", SHARE),
        Column("core_hours", "core hours used", Unit("effort", 3600)),
        Column("gpu_hours", "GPU hours used", Unit("effort", 3600)),
        Column("cost", "cost", Unit("money", 1)),
        Column("jobs", "jobs ended"),
        Column("failed_share", "of them failed", SHARE),
        Column("median_wait_hours", "median wait", TIME_SPENT),
    )
}
COLUMNS = [Column("figure"), Column("value"), Column("previous"), column_of("change")]
NOTABLE = 0.02
"""A smaller share of the capacity gets no sentence."""
SMALLEST_UNSEEN = 0.002


def main_figures(sections: Sections) -> list[Ad]:
    """A share's `change` is left out, since a share of a share is easily misread."""
    usage = sections.overall
    earlier = {
        name.removeprefix("previous_"): each for name, each in usage.items() if name.startswith("previous_")
    }
    # Nothing at all is seldom the truth about the period before, and more often that it was not recorded.
    earlier = earlier if earlier["jobs"] or earlier["core_hours"] else {}
    now, before = list[Ad](
        capacity | own | {"failed_share": tidy(share(own.get("failed") or 0, own.get("jobs") or 0))}
        for capacity, own in ((sections.capacity.totals or {}, usage), (sections.capacity_before, earlier))
    )
    return [
        {"figure": name, "value": now[name], "previous": before.get(name)}
        | {"change": None if column.unit == SHARE else change(now[name], before.get(name))}
        for name, column in FIGURES.items()
        if now.get(name) is not None
    ]


def sentences(sections: Sections, parts: Mapping[str, Result]) -> Iterator[str]:
    if not sections.has_jobs:
        yield f"No job of this period {'matches' if sections.where else 'is stored'}."
    elif sections.where and (own := sections.share_of_all):
        yield f"These jobs had {own:.0%} of the core hours that all jobs used."
    if (totals := sections.capacity.totals) and totals["capacity_core_hours"]:
        yield from _of_capacity(totals, sections.capacity_before)
    for table in (parts["groups"], parts["users"]):
        if len(table.rows) > 1 and table.rows[1]["share"]:
            first, by = table.rows[0], table.columns[0]
            whose = "their" if sections.where else "the"
            name = first[by.name] or NONE
            yield f"By {by.heading}, {name} used the most: {first['share']:.0%} of {whose} core hours."
            break
    if bad := parts["nodes"].rows:
        lost = counted(sum(row["jobs_lost"] for row in bad), "job")
        yield f"{counted(len(bad), 'bad machine')} spoiled {lost}."


def _of_capacity(totals: Ad, before: Ad) -> Iterator[str]:
    def of(part: str) -> float:
        return float(totals[hours(part, "core")] / totals["capacity_core_hours"])

    def largest(part: str) -> str:
        return PARTS[part][max(PARTS[part], key=of)]

    good = f", and {of('good_work'):.0%} did good work" * bool(totals["job_core_hours"])
    whole = with_commas(totals["capacity_core_hours"])
    yield f"Of the pool's {whole} core hours, {of('claimed'):.0%} were claimed{good}."
    idle = {
        "waiting": f"stood idle while jobs waited (the largest part: {largest('waiting')})",
        "no_demand": "stood idle with no demand",
        "unknown_demand": "stood idle while the queues were not read",
        "unavailable": f"were unavailable (the largest part: {largest('unavailable')})",
    }
    if said := [
        f"{of(part):.0%} {idle[part]}" for part in sorted(idle, key=of, reverse=True) if of(part) >= NOTABLE
    ]:
        yield f"Why not more: {'; '.join(said)}."
    if full := share(totals["full_hours"] or 0, totals["observed_hours"]):
        earlier = share(before.get("full_hours") or 0, before.get("observed_hours") or 0)
        was = f", against {earlier:.0%} before" if earlier else ""
        yield f"For {full:.0%} of the observed time{was}, some jobs waited only for free cores, memory or GPUs."
    if (unseen := totals["unobserved_hours"]) > SMALLEST_UNSEEN * totals["observed_hours"]:
        yield (
            f"The pool was not observed for {readable(unseen, TIME_SPENT)}. How full it was leaves that time out;"
            " the jobs' hours and costs include it."
        )
