"""`status`."""

from contextlib import closing

from condorbus.cli.options import AsJson, Options, command
from condorbus.cli.output import print_json, print_table, say
from condorbus.common.bus import open_bus
from condorbus.common.units import ago
from condorbus.consumers.state.health import Health, gather
from condorbus.consumers.store import open_store


@command("status")
def status(options: Options, as_json: AsJson = False) -> None:
    """Show each pool's last polls, the queues, gaps and dead letters."""
    config = options.load()
    with closing(open_store(config)) as store, closing(open_bus(config)) as bus:
        health = gather(store, bus, config.namespace, options.chosen_pools(config))
    if as_json:
        print_json(health, indent=2)
    else:
        _print_pools(health)
        _print_gaps(health)
        _print_pipeline(health)


def _print_pools(health: Health) -> None:
    if not health.pools:
        say("No poll is stored yet. Start with `condorbus run --pool NAME=HOST`, or `condorbus demo`.")
    for pool in health.pools:
        rows = [
            (
                each.ad_kind,
                each.scope or each.source,
                each.state,
                each.ads,
                ago(each.observed_at),
                ago(each.ok_at),
            )
            for each in pool.sources
        ]
        print_table(
            f"pool {pool.pool}: {pool.state}", ("kind", "source", "state", "ads", "polled", "last good"), rows
        )
        remarks: dict[str, list[str]] = {}
        for each in pool.sources:
            for remark in filter(
                None, (each.error, *(f"{note} ({count})" for note, count in each.notes.items()))
            ):
                remarks.setdefault(remark, []).append(each.ad_kind)
        if remarks:
            reasons = [(" ".join(dict.fromkeys(kinds)), remark) for remark, kinds in remarks.items()]
            print_table(f"pool {pool.pool}: why", ("kinds", "reason"), reasons)


def _print_gaps(health: Health) -> None:
    if health.gaps:
        rows = [(gap.pool, gap.describe(), gap.remedy) for gap in health.gaps]
        print_table("gaps", ("pool", "what", "remedy"), rows)


def _print_pipeline(health: Health) -> None:
    rows = [
        (queue.queue, "not declared" if queue.messages is None else queue.messages, queue.consumers)
        for queue in health.queues
    ]
    print_table("queues", ("queue", "waiting", "consumers"), rows)
    figures = {
        "dead letters": health.dead_letters,
        "custom fields indexed": health.fields["indexed"],
        "generated names, not indexed": health.fields["generated"],
        "names past the budget, not indexed": health.fields["over_budget"],
    }
    print_table(f"store: {health.store}", ("what", "count"), list(figures.items()))
