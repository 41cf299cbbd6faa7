"""Every rule, with its defaults. A new rule is one function and one row here."""

from functools import partial

import msgspec

from condorbus.common.config.loading import unknown
from condorbus.common.config.settings import Config, RuleOptions
from condorbus.common.errors import UsageError
from condorbus.consumers.notify.watch import Rule

from . import daemons, jobs, machines, pipeline, queries

SERVER_DOWN = "server_down"
ALL = "all"
"""In the config, stands for every rule."""
_OURS = (SERVER_DOWN, "pool_stale")
BLIND = (*_OURS, "collector_down")
"""With one of these, what is stored of a pool is out of date."""
_TUNING = ("severity", "after", "resolve_after", "threshold", "pools", "ignore")
_SHARES = ("machines_lost", "cores_idle")
_COUNTS = ("backlog", "holds_jump", "failures_jump", "jobs_unmatchable")
# A cause comes before its effects.
RULES = {
    SERVER_DOWN: Rule(pipeline.servers_down, "critical", 60, of_pool=False),
    "damage": Rule(pipeline.damage, "critical", 0, 0, of_pool=False),
    "dead_letters": Rule(pipeline.dead_letters, "warning", 0, unless=(SERVER_DOWN,), of_pool=False),
    "backlog": Rule(pipeline.backlogs, "warning", 600, threshold=500, unless=(SERVER_DOWN,), of_pool=False),
    "pool_stale": Rule(pipeline.stale_pool, "critical", 60, unless=(SERVER_DOWN,)),
    "gap": Rule(pipeline.gaps, "warning", 0, 0),
    "collector_down": Rule(daemons.collectors_down, "critical", unless=_OURS),
    "schedd_down": Rule(daemons.schedds_down, "critical", unless=_OURS),
    "schedd_overloaded": Rule(daemons.schedds_overloaded, "warning", 300, 300, unless=BLIND),
    "source_failing": Rule(daemons.sources_failing, "warning", 900, unless=BLIND),
    "check": Rule(pipeline.checks, "warning", 60, unless=BLIND),
    "negotiator_down": Rule(daemons.negotiator_down, "critical", interval=30, unless=BLIND),
    "machines_lost": Rule(machines.lost, "warning", 300, 120, 0.1, 60, BLIND),
    "suspect_site": Rule(machines.suspect_sites, "warning", 0, 1800, None, 300, _OURS),
    "suspect_node": Rule(machines.suspect_nodes, "warning", 0, 1800, None, 300, _OURS),
    # These two wait for a suspect to be found, and a suspect outlasts the half hour that they look back.
    "holds_jump": Rule(jobs.holds, "warning", 600, 300, 20, 60, _OURS),
    "failures_jump": Rule(jobs.failures, "warning", 600, 300, 20, 60, _OURS),
    "jobs_unmatchable": Rule(jobs.unmatchable, "warning", 3600, 300, 1, 60, (*BLIND, "machines_lost")),
    "cores_idle": Rule(jobs.idle_cores, "warning", 1800, 600, 0.1, 60, (*BLIND, "negotiator_down")),
    "gpus_unused": Rule(jobs.unused_gpus, "warning", 600, 600, 2, 300, _OURS),
    "rule_failing": Rule(pipeline.rules_failing, "warning", 300, unless=(SERVER_DOWN,), of_pool=False),
    "destination_failing": Rule(pipeline.destinations_failing, "warning", 600, 0, of_pool=False),
}


def rules_of(config: Config) -> dict[str, Rule]:
    """Those that are switched on, as the site has tuned them, and then its own. Raises UsageError."""
    own = {name: each for name, each in config.rules.items() if each.kind and name not in (ALL, *RULES)}
    rules = RULES | {
        name: Rule(
            partial(queries.symptoms, queries.checked(name, each)), interval=each.interval, unless=_OURS
        )
        for name, each in own.items()
    }
    for name, options in config.rules.items():
        if name not in (ALL, *rules):
            raise UsageError(f"{unknown('rule', name, rules)} (a rule of your own needs a `kind`)")
        takes = {"enabled", *_TUNING} - (
            {"threshold"} if name == ALL or rules[name].threshold is None else set()
        )
        takes |= set(options.__struct_fields__) - {"threshold"} if name in own else set()
        if strangers := msgspec.to_builtins(options).keys() - takes:
            raise UsageError(f"rules.{name} takes no {min(strangers)}, only {', '.join(sorted(takes))}")
        if name in _SHARES and (options.threshold or 0) > 1:
            raise UsageError(f"rules.{name}.threshold is a share, such as 0.1 for a tenth")
        if name in _COUNTS and 0 < (options.threshold or 0) < 1:
            raise UsageError(f"rules.{name}.threshold is a count, by default {RULES[name].threshold}")
    return {name: tuned for name, rule in rules.items() if (tuned := _tuned(config, name, rule))}


def _tuned(config: Config, name: str, rule: Rule) -> Rule | None:
    general, own = (msgspec.to_builtins(config.rules.get(each, RuleOptions())) for each in (ALL, name))
    given = general | own
    tuned = rule._replace(**{key: given[key] for key in _TUNING if key in given})
    if "severity" in given:
        tuned = tuned._replace(
            symptoms=lambda watch: (s._replace(severity=None) for s in rule.symptoms(watch))
        )
    return tuned if given.get("enabled", True) else None
