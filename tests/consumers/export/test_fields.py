"""The lists of fields in the index patterns for OpenSearch Dashboards."""

import json
import re
import time
from contextlib import closing
from threading import Event

from condorbus.common.bus.publisher import Publisher
from condorbus.common.messages.events import Gap
from condorbus.consumers.export.kibana.objects import Flavour, saved_objects

SHOWN_AS = {"keyword": "string", "text": "string", "long": "number", "double": "number"}


def fields(pattern):
    return {field["name"]: field for field in json.loads(pattern["attributes"]["fields"])}


def test_every_field_that_an_object_names_is_in_its_pattern():
    objects = {each["id"]: each for each in saved_objects("n", Flavour.opensearch)}
    for each in objects.values():
        attributes = each["attributes"]
        if "timeFieldName" in attributes:
            assert fields(each)[attributes["timeFieldName"]]["type"] == "date"
        if each["type"] not in ("search", "visualization"):
            continue
        known = fields(objects[each["references"][0]["id"]])
        query = json.loads(attributes["kibanaSavedObjectMeta"]["searchSourceJSON"])["query"]["query"]
        grouped = re.findall(r'"field(?:Name)?":"([^"]+)"', attributes.get("visState", ""))
        grouped += [name for name, _ in attributes.get("sort", ())]
        named = {*grouped, *attributes.get("columns", ()), *re.findall(r"([\w.]+):", query)}
        assert named - known.keys() == set(), each["id"]
        assert all(known[name]["aggregatable"] for name in grouped)


def test_every_field_has_the_type_that_the_server_reports(make_cli, search):
    cli = make_cli("search")
    cli("init")
    with closing(Publisher(cli.config, Event())) as publisher:
        publisher.publish_gap("p", Gap(reason="rotation", start=1, end=2), time.time())
    cli("demo", "--namespace", cli.config.namespace)
    for pattern in saved_objects(cli.config.namespace, Flavour.opensearch):
        if pattern["type"] != "index-pattern":
            continue
        title = pattern["attributes"]["title"]
        reported = search.request("GET", f"/{title}/_field_caps?fields=*")["fields"]
        # The demo runs no check, and only the event of one has this field.
        for name, field in fields(pattern).items():
            if name == "check":
                continue
            [(kind, caps)] = reported[name].items()
            assert (field["esTypes"], field["type"]) == ([kind], SHOWN_AS.get(kind, kind)), (title, name)
            assert (field["searchable"], field["aggregatable"]) == (caps["searchable"], caps["aggregatable"])
