"""Checks what only HTCondor can judge in a config, and fills in what it leaves to HTCondor's own."""

from contextlib import closing

import msgspec

from condorbus.common.classad.matching import check_expression
from condorbus.common.config.addresses import split_list
from condorbus.common.config.loading import pool_name
from condorbus.common.config.settings import Config, Pool
from condorbus.common.errors import UsageError
from condorbus.producers.htcondor.tokens import read_tokens
from condorbus.producers.htcondor.workers import Workers
from condorbus.producers.sources.connect import read_local, read_parameter

CONFIG_SECONDS = 30


def resolve_config(config: Config) -> Config:
    _check_constraints(config)
    _check_tokens(config)
    with closing(Workers(config.workers)) as workers:
        return _with_local_collectors(config, workers)


def _check_tokens(config: Config) -> None:
    for name, pool in config.pools.items():
        try:
            read_tokens(config.parameters(pool))
        except UsageError as error:
            raise UsageError(f"pool {name}: {error}") from error


def _check_constraints(config: Config) -> None:
    constraints = {f"ads.{kind}.constraint": options.constraint for kind, options in config.ads.items()}
    for name, pool in config.pools.items():
        constraints |= {
            f"pools.{name}.ads.{kind}.constraint": each.constraint for kind, each in pool.ads.items()
        }
        constraints[f"pools.{name}.schedd_constraint"] = pool.schedd_constraint
        constraints[f"pools.{name}.startd_constraint"] = pool.startd_constraint
    for name, check in config.checks.items():
        constraints |= {
            f"checks.{name}.require": check.require,
            f"checks.{name}.constraint": check.constraint,
        }
    for key, constraint in constraints.items():
        check_expression(key, constraint)


def _with_local_collectors(config: Config, workers: Workers) -> Config:
    """A pool that names no collector is the one of the HTCondor config, as is no pool at all."""
    pools = {}
    for name, pool in (config.pools or {"": Pool()}).items():
        if not pool.collectors:
            # These questions go to no daemon, so an expired token need not stop the other pools.
            parameters = config.parameters(msgspec.structs.replace(pool, token="", token_file=""))
            [hosts] = workers.stream(parameters, CONFIG_SECONDS, read_parameter, "COLLECTOR_HOST")
            pool = msgspec.structs.replace(pool, collectors=split_list(hosts), local=True)
            readings = config.readings(pool)
            if not (
                pool.collectors
                or any(reading.files for reading in readings)
                or any(
                    list(workers.stream(parameters, CONFIG_SECONDS, read_local, daemon))
                    for daemon in {reading.kind.daemon for reading in readings} - {"collector"}
                )
            ):
                what = f"the pool {name} has no collectors" if name else "no pool is given"
                raise UsageError(f"{what}, and the HTCondor config names none; use --pool NAME=HOST")
        pools[name or (pool_name(pool.collectors[0]) if pool.collectors else "local")] = pool
    return msgspec.structs.replace(config, pools=pools)
