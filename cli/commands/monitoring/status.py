"""`status`."""

from collections.abc import Iterator
from contextlib import closing

from msgspec.structs import asdict

from condorbus.cli.options import AsJson, Options, Output, command
from condorbus.cli.output.printing import print_json, say
from condorbus.cli.output.results import is_for_people, print_blocks, print_rows
from condorbus.common.ads.values import Ad
from condorbus.common.bus import open_bus
from condorbus.common.units import ago
from condorbus.consumers.engine.tables import Table
from condorbus.consumers.health.recordlog import log_health
from condorbus.consumers.health.status import Health, gather, in_words
from condorbus.consumers.reports.findings.paragraphs import paragraphs_of
from condorbus.consumers.store import open_store


@command("status")
def status(options: Options, as_json: AsJson = False, output: Output = None) -> None:
    """Show the findings, each pool's last polls, the queues, the record log, gaps and dead letters."""
    config = options.load()
    with closing(open_store(config)) as store, closing(open_bus(config)) as bus:
        health = gather(store, bus, config.namespace, options.chosen_pools(config))
        health.logs = log_health(bus)
    if as_json:
        print_json(health, indent=2)
        return
    if not health.pools:
        say("No poll is stored yet. Start with `condorbus run --pool NAME=HOST`, or `condorbus demo`.")
    if for_people := is_for_people(output):
        for each in health.findings:
            print_blocks(output, paragraphs_of(asdict(each), config.zone), config.zone)
    tables = [*(() if for_people else _finding_tables(health)), *_pool_tables(health, for_people)]
    tables += [*_gap_tables(health), *_pipeline_tables(health)]
    print_rows(output, tables, _records(health), ("part", "pool"))


def _records(health: Health) -> list[Ad]:
    sources = [{"pool": pool.pool} | asdict(each) for pool in health.pools for each in pool.sources]
    return [
        *({"part": "findings"} | asdict(each) for each in health.findings),
        *({"part": "sources"} | each for each in sources),
        *({"part": "gaps"} | asdict(gap) for gap in health.gaps),
        *({"part": "unfinished"} | asdict(each) for each in health.unfinished),
        *({"part": "queues"} | asdict(queue) for queue in health.queues),
        *({"part": "logs"} | asdict(each) for each in health.logs),
        {
            "part": "store",
            "store": health.store,
            "dead_letters": health.dead_letters,
            "fields": health.fields,
        },
    ]


def _finding_tables(health: Health) -> Iterator[Table]:
    rows = [
        (
            each.severity + ", silenced" * bool(each.silenced_until),
            ago(each.since),
            f"{each.id}: {each.says} {each.remedy}".rstrip(),
        )
        for each in health.findings
    ]
    if rows:
        yield Table("findings", ("severity", "began", "what"), rows)


def _pool_tables(health: Health, for_people: bool) -> Iterator[Table]:
    state = in_words if for_people else str
    for pool in health.pools:
        rows = [
            (
                each.ad_kind,
                each.scope or each.source,
                state(each.state),
                each.ads,
                ago(each.observed_at),
                ago(each.ok_at),
            )
            for each in pool.sources
        ]
        yield Table(
            f"pool {pool.pool}: {state(pool.state_given(health.findings))}",
            ("kind", "source", "state", "ads", "polled", "last good"),
            rows,
        )
        remarks: dict[str, list[str]] = {}
        for each in pool.sources:
            for remark in filter(
                None, (each.error, *(f"{note} ({count})" for note, count in each.notes.items()))
            ):
                remarks.setdefault(remark, []).append(each.ad_kind)
        if remarks:
            reasons = [(" ".join(dict.fromkeys(kinds)), remark) for remark, kinds in remarks.items()]
            yield Table(f"pool {pool.pool}: why", ("kinds", "reason"), reasons)


def _gap_tables(health: Health) -> Iterator[Table]:
    if health.gaps:
        rows = [(gap.pool, gap.describe(), gap.remedy) for gap in health.gaps]
        yield Table("gaps", ("pool", "what", "remedy"), rows)
    if health.unfinished:
        yield Table(
            "unfinished", ("what", "remedy"), [(each.what, each.remedy) for each in health.unfinished]
        )


def _pipeline_tables(health: Health) -> Iterator[Table]:
    rows = [
        (queue.queue, "not declared" if queue.messages is None else queue.messages, queue.consumers)
        for queue in health.queues
    ]
    yield Table("queues", ("queue", "waiting", "consumers"), rows)
    reach = [(each.log, each.entries, each.problem or ago(each.oldest_at)) for each in health.logs]
    yield Table("record log", ("log", "entries", "begins"), reach)
    figures = {
        "dead letters": health.dead_letters,
        "custom fields indexed": health.fields["indexed"],
        "generated names, not indexed": health.fields["generated"],
        "names past the budget, not indexed": health.fields["over_budget"],
    }
    yield Table(f"store: {health.store}", ("what", "count"), list(figures.items()))
