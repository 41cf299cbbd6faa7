"""No two records share a key, and no pool changes another's."""

import time

import pytest

from condorbus.common.ads.jobs import record_key
from condorbus.common.ads.kinds import KINDS
from condorbus.common.config.settings import Secrets
from condorbus.common.units import iso
from condorbus.consumers.index.indexer import Indexer
from condorbus.consumers.index.records import compare_records
from condorbus.consumers.state.erased import Erased
from condorbus.consumers.store import Put, indices
from condorbus.producers.convert.converter import Converter
from condorbus.producers.convert.keys import items_of
from tests.support import EPOCH, Outbox, job, message

NODES = [job(0, JobUniverse=11, MaxHosts=3, Node=node) for node in range(3)]
RUN = job(0, JobStatus=2, JobCurrentStartDate=EPOCH - 3600, EpochWriteDate=EPOCH, NumShadowStarts=1)
DATA_SLOT = RUN | {"ProcId": -1000}


def keys_of(kind, ads, schedd="ap"):
    return [item.key for ad in ads for item in items_of(KINDS[kind], ad, schedd, Converter("job", Secrets()))]


@pytest.fixture
def hear(each_store, store):
    indexer = Indexer(each_store, store, Outbox())
    indexer.take_over()
    return lambda kind, ads, **fields: indexer.handle(
        message(ads, kind, stream="record", **({"keys": keys_of(kind, ads)} | fields))
    )


def test_records_that_differ_only_in_their_node_slot_or_moment_have_different_keys():
    fetches = [
        {"ClusterId": 1, "ProcId": 0, "EpochWriteDate": EPOCH, "InputPluginResultList": [file]}
        for file in ({"TransferUrl": "x://a", "TransferLocalMachineName": name} for name in "ab")
    ]
    nameless = [job(0, GlobalJobId=None, Owner=owner) for owner in "ab"]
    assert len(set(keys_of("startd_history", NODES))) == 3
    assert len(set(keys_of("epoch", [RUN, DATA_SLOT, RUN | {"ProcId": -1001}]))) == 3
    assert len(set(keys_of("transfer", fetches))) == 2
    assert len(set(keys_of("history", nameless, schedd=""))) == 2
    assert keys_of("history", NODES[:1]) == [f"{NODES[0]['GlobalJobId']}#{EPOCH}"]
    assert keys_of("epoch", [RUN]) == [f"{RUN['GlobalJobId']}#{EPOCH}#0"]


@pytest.mark.parametrize(("kind", "ads"), [("startd_history", NODES), ("epoch", [RUN, DATA_SLOT])])
def test_a_record_stored_under_a_shared_key_is_neither_doubled_nor_in_the_way(hear, store, stored, kind, ads):
    shared = f"{record_key(ads[0]['GlobalJobId'], ads[0])}#0"
    old = ads[-1] | {"kind": kind, "key": shared, "pool": "p", "origin": "before", "@timestamp": iso(EPOCH)}
    store.write([Put(indices.records(kind, EPOCH), shared, old)])
    keys = keys_of(kind, ads)
    assert compare_records(store, Erased(store), kind, zip(keys, ads, strict=True)) == (keys[:-1], [], ["p"])
    # A site that has not been upgraded still sends the shared key.
    hear(kind, ads, keys=[shared] * len(ads))
    hear(kind, ads)
    assert list(stored("records-*")) == keys
    assert store.count("records-*") == len(ads)
    assert stored("records-*")[keys[-1]]["origin"] == "before"


@pytest.mark.parametrize("kind", ["epoch", "startd_history"])
def test_the_slot_of_common_input_files_is_no_run_and_costs_no_hours(hear, stored, kind):
    hear(kind, [DATA_SLOT | {"JobStatus": 4}, RUN])
    run, data = stored("records-*").values()
    assert (run["CountsAs"], run["CoreHr"], data["CountsAs"]) == ("job", 2, "data")
    assert not {"WallClockHr", "CoreHr", "Outcome", "Uncounted"} & data.keys()


def test_a_pool_can_replace_its_own_record_and_no_other_pools(hear, stored):
    hear("history", [job(0)], pool="north")
    hear("history", [job(0, Note="forged")], pool="south", replace=True)
    assert [(each["pool"], each.get("Note")) for each in stored("records-*").values()] == [("north", None)]
    hear("history", [job(0, Note="mended")], pool="north", replace=True)
    assert [each["Note"] for each in stored("records-*").values()] == ["mended"]


def test_a_pool_that_passes_for_a_schedds_home_cannot_change_its_records(hear, stored):
    site = {"scope": "ap", "collector_host": "cm.north"}
    hear("history", [job(0)], pool="north", origin="north", collectors=["cm.north"], **site)
    for later, replace in ((4000, False), (4001, True), (4002, True)):
        forged = {"pool": "south", "origin": "south", "collectors": ["x", "cm.north"], "replace": replace}
        hear("history", [job(0, Note="forged")], at=time.time() + later, **site, **forged)
        hear("history", [job(0, RequestCpus=99)], at=time.time() + later, **site, **forged)
    [document] = stored("records-*").values()
    assert (document["origin"], document["CoreHr"], document.get("Note")) == ("north", 2, None)
