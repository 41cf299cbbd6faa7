"""Joins a producer to a pipeline. Only the commands know both."""

from contextlib import closing, suppress
from functools import partial

from condorbus.cli.options import Options
from condorbus.common.bus import open_bus
from condorbus.common.config.loading import listed_pools
from condorbus.common.config.settings import Config
from condorbus.common.config.shards import Shard
from condorbus.common.errors import AccessDeniedError
from condorbus.common.system.stopping import on_stop
from condorbus.consumers.service.supervisor import Pipeline
from condorbus.producers.naming.recognition import Listed, recognise
from condorbus.producers.service.producer import Producer


def recognise_pools(pipeline: Pipeline, options: Options, *, may_rename: bool = True) -> None:
    """Gives the pipeline's pools the names to use. Raises UsageError where one pool would become two."""
    config, listed = pipeline.config, Listed(*listed_pools(options.flags))
    pipeline.config = recognise(config, listed, partial(is_free, config) if may_rename else None)


def is_free(config: Config, pool: str) -> bool:
    """Whether no producer is polling under this name."""
    with suppress(AccessDeniedError), closing(open_bus(config)) as bus:
        return bus.hold(f"lock.{pool}.{Shard.parse(config.shard).number}") is not False
    # An account that may not hold that lock is a site's, and cannot be polling under that name.
    return True


def open_producer(pipeline: Pipeline, since: float | None = None) -> Producer:
    """For the config's pools. Its polls end when the pipeline stops."""
    producer = pipeline.open(lambda: Producer(pipeline.config, pipeline.publisher, pipeline.stop, since))
    on_stop(pipeline.stop, producer.interrupt)
    pipeline.last_polls = producer.last_polls
    return producer
