"""Copies what a release keeps, on disk and in servers, to a folder and back. None of our code takes part."""

import base64
import gzip
import json
import sqlite3
import uuid
from contextlib import closing, suppress
from functools import partial

import amqp
import kombu

from condorbus.common.bus.rabbitmq.inbox import consume

DATABASES = ("bus.sqlite", "store.sqlite", "producer.sqlite")


def write(path, value):
    data = value if isinstance(value, bytes) else json.dumps(value, indent=1, sort_keys=True).encode()
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(data, mtime=0))


def read(path):
    data = gzip.decompress(path.with_name(f"{path.name}.gz").read_bytes())
    return json.loads(data) if path.suffix == ".json" else data


def save_files(directory, folder):
    for name in DATABASES:
        with closing(sqlite3.connect(directory / name)) as database:
            database.execute("VACUUM")
        write(folder / name, (directory / name).read_bytes())
    for path in directory.glob("segments/*"):
        write(folder / path.name, path.read_bytes())


def restore_files(folder, directory, names=DATABASES):
    directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        (directory / name).write_bytes(read(folder / name))
    for path in folder.glob("*.parquet.gz"):
        (directory / "segments").mkdir(exist_ok=True)
        (directory / "segments" / path.stem).write_bytes(read(folder / path.stem))


def save_broker(rabbitmq, namespace, folder):
    everything = json.loads(rabbitmq.control("export_definitions", "-"))
    definitions = {
        part: [
            each for each in everything[part] if each.get("name", each.get("source")).startswith(namespace)
        ]
        for part in ("exchanges", "queues", "bindings")
    }
    messages = []
    with kombu.Connection(rabbitmq.url) as connection, suppress(TimeoutError):
        channel = connection.channel()
        channel.basic_qos(0, 65535, False)
        for queue in definitions["queues"]:
            keep = partial(_keep, messages, queue["name"])
            start = {"x-stream-offset": "first"} if queue["arguments"].get("x-queue-type") == "stream" else {}
            consume(channel, queue["name"], keep, no_ack=not start, arguments=start)
        while True:
            connection.drain_events(timeout=5)
    write(folder / "broker.json", definitions | {"messages": messages})


def _keep(messages, queue, found):
    body = base64.b64encode(found.body.encode() if isinstance(found.body, str) else found.body).decode()
    routing_key = found.delivery_info["routing_key"]
    messages.append(
        {"queue": queue, "routing_key": routing_key, "properties": found.properties, "body": body}
    )


def restore_broker(folder, rabbitmq):
    saved = read(folder / "broker.json")
    with kombu.Connection(rabbitmq.url) as connection:
        channel = connection.channel()
        for each in saved["exchanges"]:
            channel.exchange_declare(each["name"], each["type"], **_properties(each))
        for each in saved["queues"]:
            channel.queue_declare(each["name"], **_properties(each))
        # Bound for a moment to one queue alone, this exchange lets each message keep its routing key.
        restoring = f"restoring.{uuid.uuid4().hex}"
        channel.exchange_declare(restoring, "fanout", auto_delete=False)
        for each in saved["messages"]:
            channel.queue_bind(each["queue"], restoring)
            message = amqp.Message(base64.b64decode(each["body"]), **each["properties"])
            channel.basic_publish_confirm(message, restoring, each["routing_key"])
            channel.queue_unbind(each["queue"], restoring)
        channel.exchange_delete(restoring)
        for each in saved["bindings"]:
            channel.queue_bind(each["destination"], each["source"], each["routing_key"])


def _properties(definition):
    return {name: definition[name] for name in ("durable", "auto_delete", "arguments")}


def save_search(search, namespace, folder):
    templates = search.request("GET", f"/_index_template/{namespace}-*")["index_templates"]
    mappings = search.request("GET", f"/{namespace}-*/_mapping")
    hits = search.request("GET", f"/{namespace}-*/_search?size=10000")["hits"]["hits"]
    documents = [[hit["_index"], hit["_id"], hit["_source"]] for hit in hits]
    write(folder / "search.json", {"templates": templates, "mappings": mappings, "documents": documents})


def restore_search(folder, search):
    saved = read(folder / "search.json")
    for each in saved["templates"]:
        search.request("PUT", f"/_index_template/{each['name']}", each["index_template"])
    for index, mappings in saved["mappings"].items():
        search.request("PUT", f"/{index}", mappings)
    lines = [
        line
        for index, key, body in saved["documents"]
        for line in ({"index": {"_index": index, "_id": key}}, body)
    ]
    bulk = "".join(json.dumps(line) + "\n" for line in lines).encode()
    assert not search.request("POST", "/_bulk?refresh=true", bulk)["errors"]
