"""Joins a producer to a pipeline. Only the commands know both."""

from condorbus.common.stopping import on_stop
from condorbus.consumers.supervisor import Pipeline
from condorbus.producers.producer import Producer


def open_producer(pipeline: Pipeline, since: float | None = None) -> Producer:
    """For the config's pools. Its polls end when the pipeline stops."""
    producer = pipeline.open(lambda: Producer(pipeline.config, pipeline.publisher, pipeline.stop, since))
    on_stop(pipeline.stop, producer.interrupt)
    pipeline.last_polls = producer.last_polls
    return producer
