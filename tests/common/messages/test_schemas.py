import json
import time
from contextlib import closing

import jsonschema
import pytest

from condorbus.common.messages.schemas import CHANNELS, asyncapi, json_schema
from condorbus.common.messages.topics import matches
from condorbus.consumers.store import open_store
from tests.servers.server import wait_for
from tests.support import ROOT, append_history, job, slot


def test_the_published_files_are_those_that_the_structs_give(cli):
    made = {f"{name}.schema.json": json_schema(name) for name in CHANNELS} | {
        "asyncapi.json": asyncapi("condorbus")
    }
    published = {path.name: json.loads(path.read_text()) for path in (ROOT / "docs/api").iterdir()}
    assert published == made, "run `make schemas`"
    assert json.loads(cli("schema", "gap").stdout) == made["gap.schema.json"]
    assert "choose from" in cli("schema", "x", expect=2).stderr


def test_real_messages_of_every_channel_fit_it(make_cli, condor):
    cli, pool = make_cli("rabbitmq"), condor("COLLECTOR SCHEDD")
    pool.advertise(slot("a"))
    pool.submit("executable = /bin/true\nhold = true\nqueue")
    messages = cli.tail("#")
    cli("run", "--once", "--kinds", "slot", "--pool", pool.address)
    for first, more in ((0, ""), (10, ""), (20, "schedds = []")):
        cli.write_config(
            f"expire_after = 0\nchecks.c.daemons = ['x']\n[pools.p]\ncollectors = ['{pool.address}']\n{more}"
        )
        (pool.spool / "history").unlink(missing_ok=True)
        append_history(pool.spool / "history", map(job, range(first, first + 5)))
        cli("run", "--once")
        if first == 0:
            with closing(open_store(cli.config)) as store:
                store.drop("records-history-2026.01")
        time.sleep(0.1)
    wait_for(lambda: any(each["kind"] == "expiry" for each in messages()), "the last message")
    document, seen = json.loads(cli("schema").stdout), set()
    for body in messages():
        [name] = [
            name
            for name, channel in document["channels"].items()
            if body["kind"] in channel["parameters"]["kind"]["enum"]
            and matches(
                channel["address"].format(pool="*", kind="*"), "{stream}.{pool}.{kind}".format(**body)
            )
        ]
        schema = document["components"]["messages"][name]["payload"]
        jsonschema.validate(body, schema)
        assert body.keys() == schema["properties"].keys()
        if CHANNELS[name].row:
            assert all(
                row.keys() >= schema["properties"]["ads"]["items"]["properties"].keys() for row in body["ads"]
            )
            with pytest.raises(jsonschema.ValidationError):
                jsonschema.validate(body | {"ads": [{}]}, schema)
        seen.add(name)
    assert seen == CHANNELS.keys()
