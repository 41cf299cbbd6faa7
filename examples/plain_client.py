"""Two subscribers with a plain AMQP library and nothing from condorbus.

pip install pika backports.zstd        # Python 3.14 has zstd already
export CONDORBUS_BROKER=amqp://user:password@localhost/
python examples/plain_client.py        # each pool's claimed cores, from now on
python examples/plain_client.py 1h     # the finished jobs of the last hour, then new ones; also 7D, or first
python examples/plain_client.py 1234   # the same, from an offset that it has printed
"""

import json
import os
import sys

import pika

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

NAMESPACE = os.environ.get("CONDORBUS_NAMESPACE", "condorbus")


def decode(properties, body):
    message = json.loads(zstd.decompress(body) if properties.content_encoding == "zstd" else body)
    if message["version"] != 1:
        sys.exit(f"this client reads version 1, not {message['version']}")
    return message


def follow_summaries(channel):
    queue = f"{NAMESPACE}.sub.plain-client"
    # Without these limits, a queue that nobody reads any more would fill the broker.
    limits = {"x-max-length-bytes": 64 << 20, "x-overflow": "drop-head", "x-expires": 7 * 86_400_000}
    channel.queue_declare(queue, durable=True, arguments=limits)
    channel.queue_bind(queue, NAMESPACE, "summary.*.slots")
    print(f"Listening on {queue}", file=sys.stderr, flush=True)
    for delivery, properties, body in channel.consume(queue):
        for row in decode(properties, body)["ads"]:
            if row["by"] == "total" and row["complete"]:
                print(f"{row['pool']}: {row['claimed_cpus']} of {row['cpus']} cores claimed", flush=True)
        channel.basic_ack(delivery.delivery_tag)


def replay_history(channel, start):
    """The broker keeps no place for a reader of the log, so save the offset and begin there next time."""
    asked = int(start) if start.isdigit() else None
    arguments = {"x-stream-offset": start if asked is None else asked}
    for delivery, properties, body in channel.consume(f"{NAMESPACE}.v1.log.history", arguments=arguments):
        offset = properties.headers["x-stream-offset"]
        # The broker passes over what it has dropped, and says nothing.
        if asked not in (None, offset):
            sys.exit(f"the log no longer has the offset {asked}; it begins at {offset}")
        asked = None
        # An entry with no routing key only marks the beginning of the log.
        if delivery.routing_key:
            for key in decode(properties, body)["keys"]:
                print(offset, json.dumps(key), flush=True)
        channel.basic_ack(delivery.delivery_tag)


def main():
    channel = pika.BlockingConnection(pika.URLParameters(os.environ["CONDORBUS_BROKER"])).channel()
    channel.basic_qos(prefetch_count=8)
    if len(sys.argv) > 1:
        replay_history(channel, sys.argv[1])
    else:
        follow_summaries(channel)


if __name__ == "__main__":
    main()
