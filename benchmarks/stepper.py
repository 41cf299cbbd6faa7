"""`condorbus produce`, with its schedule replaced by lines on standard input."""

import sys

from condorbus.cli.options import Options
from condorbus.cli.producing import open_producer
from condorbus.consumers.service.supervisor import running
from condorbus.producers.service.setup import resolve_config

if __name__ == "__main__":
    with running(resolve_config(Options().load()), forever=True) as pipeline:
        producer = open_producer(pipeline)
        for _ in sys.stdin:
            producer.poll_once()
            print("sent", flush=True)
