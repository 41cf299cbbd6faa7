import time

import msgspec
import pytest

from condorbus.common.config.settings import Index
from condorbus.consumers.index.indexer import Indexer
from condorbus.consumers.store import Condition
from tests.support import Outbox, job, message, slot

NOW = time.time() // 900 * 900 - 3600
A, B, C = slot("a"), slot("b"), slot("c")


@pytest.fixture
def index(each_store, store):
    """Each call is a new indexer that takes over, so that nothing rests on memory between calls."""

    def handle(*messages, **settings):
        indexer = Indexer(msgspec.structs.replace(each_store, index=Index(**settings)), store, Outbox())
        indexer.take_over()
        for each in messages:
            indexer.handle(each)

    return handle


def test_a_whole_snapshot_deletes_what_is_absent_in_its_own_pool(index, stored):
    index(message([A, B], at=NOW), message([C], at=NOW, pool="other"))
    index(message([A], at=NOW + 1))
    assert list(stored("current-slot")) == ["c", "a"]


@pytest.mark.parametrize(
    "fields",
    [{"complete": False}, {"batches": None}, {"batch": 1, "batches": 2}, {"imported": True}],
    ids=str,
)
def test_a_snapshot_that_may_lack_something_deletes_nothing(index, stored, fields):
    index(message([A, B], at=NOW), message([A, C], at=NOW + 1, **fields))
    assert list(stored("current-slot")) == ["a", "b", "c"]


def test_batches_may_repeat_and_come_out_of_order(index, stored):
    first, last = message([A], at=NOW + 1, batches=None), message([B], at=NOW + 1, batch=1, batches=2)
    index(message([A, B, C], at=NOW), last, last, first, first)
    assert list(stored("current-slot")) == ["a", "b"]


def test_a_late_message_changes_nothing(index, stored):
    index(message([A | {"Cpus": 2}], at=NOW + 1))
    index(message([A, B], at=NOW), message([A, B], at=NOW, stream="change"))
    assert {key: each["Cpus"] for key, each in stored("current-slot").items()} == {"a": 2}


def test_a_slot_is_partial_until_its_whole_ad_arrives_and_again_if_a_change_is_lost(index, stored):
    def state():
        document = stored("current-slot")["a"]
        return document["partial"], document.get("Extra"), document["Cpus"]

    index(message([A], at=NOW, lean=True, digests=["1"]))
    assert state() == (True, None, 1)
    index(message([A | {"Extra": 5}], at=NOW, stream="change", digests=["1"]))
    index(message([A], at=NOW + 1, lean=True, digests=["1"]))
    assert state() == (False, 5, 1)
    index(message([A | {"Cpus": 2}], at=NOW + 2, lean=True, digests=["2"]))
    assert state() == (True, None, 2)


def test_a_whole_slot_waits_one_poll_for_the_change_that_is_to_follow(index, stored):
    def lean(cpus, seconds):
        return message(
            [A | {"Cpus": cpus}], at=NOW + seconds, lean=True, changes_follow=True, digests=[str(cpus)]
        )

    def whole(cpus, seconds):
        ad = A | {"Cpus": cpus, "Extra": cpus}
        return message([ad], at=NOW + seconds, stream="change", digests=[str(cpus)])

    index(lean(1, 0), whole(1, 0), lean(2, 1), whole(2, 1), lean(3, 2), lean(3, 2))
    assert stored("current-slot")["a"].items() >= {"partial": False, "Cpus": 2, "Extra": 2}.items()
    index(lean(3, 3), lean(3, 4))
    document = stored("current-slot")["a"]
    assert (document["partial"], document["Cpus"], "Extra" in document) == (True, 3, False)


def test_a_lean_job_keeps_its_whole_document_current(index, stored):
    def poll(seconds, ad, **fields):
        ad = ad | {"ServerTime": NOW + seconds}
        index(message([ad], "job", NOW + seconds, scope="ap", digests=[str(ad["JobStatus"])], **fields))
        [document] = stored("current-job").values()
        return document

    running = job(1, JobStatus=2, JobCurrentStartDate=NOW, RemoteWallClockTime=0, RemoteHost="slot1@a")
    held = job(1, JobStatus=5, HoldReason="too large", HoldReasonCode=34)
    assert poll(0, running, lean=True)["partial"]
    poll(0, running | {"MyTag": "a"}, stream="change")
    assert poll(1800, running, lean=True).items() >= {"partial": False, "MyTag": "a", "CoreHr": 1}.items()
    document = poll(1900, held, lean=True)
    assert (document["Status"], document["MyTag"], document["HoldCause"]) == ("Held", "a", "too large")
    assert document.keys().isdisjoint(("RemoteHost", "StartdName"))
    document = poll(2000, running, lean=True)
    assert (document["MyTag"], [name for name in document if name.startswith("Hold")]) == ("a", [])
    assert list(stored("current-job", Condition("MyTag", "=", "a"))) == [running["GlobalJobId"]]


def test_one_snapshot_in_each_period_is_sampled(index, store):
    for seconds in (0, 60, 899, 900, 960):
        index(message([A, B], at=NOW + seconds))
    store.refresh()
    assert store.count("samples-slot-*") == 4


def test_an_attribute_of_two_types_loses_nothing_and_numbers_still_aggregate(index, stored):
    index(
        message([slot("a", DetectedGPUs=0, Speed="Unknown"), slot("b", DetectedGPUs="GPU-1a2b", Speed=2.5)])
    )
    index(message([slot("c", Speed=True, Cpus="Unknown", SlotID=1.5, JobStart=-1)], complete=False))
    found = stored("current-slot")
    assert (found["a"]["DetectedGPUs"], found["b"]["DetectedGPUs"]) == (0, "GPU-1a2b")
    assert (found["a"]["Speed_STRING"], "Speed" in found["a"]) == ("Unknown", False)
    assert [found["c"][f"{name}_STRING"] for name in ("Speed", "Cpus", "SlotID", "JobStart")] == [
        "true",
        "Unknown",
        "1.5",
        "-1",
    ]
    assert list(stored("current-slot", Condition("Speed", ">", 2))) == ["b"]
    assert list(stored("current-slot", Condition("Cpus_STRING", "=", "unknown"))) == ["c"]


def test_a_new_name_in_records_takes_its_type_from_the_whole_batch(index, stored):
    jobs = [job(number, Speed="Unknown" if number < 40 else 2.5) for number in range(100)]
    index(message(jobs, "history", stream="record"))
    assert len(stored("records-history-*")) == 100
    assert len(stored("records-history-*", Condition("Speed", ">", 2))) == 100 - 40


def test_numbers_aggregate_even_if_a_placeholder_came_first(index, stored):
    index(message([slot("a", Speed="Unknown")], at=NOW), message([slot("b", Speed=10)], at=NOW + 1))
    assert list(stored("current-slot", Condition("Speed_NUMBER", ">", 9))) == ["b"]


def test_a_custom_name_has_the_first_writers_spelling_in_all_indices(index, stored):
    index(message([slot("a", myAttr=1)]))
    index(message([{"Name": "s", "MYATTR": 2}], kind="schedd"))
    assert list(stored("current-schedd", Condition("myAttr", "=", 2))) == ["s"]


def test_names_that_collide_are_renamed(index, stored):
    odd = {
        "Pool": 1,
        "_id": 2,
        "@timestamp": 3,
        "Cpus.x": 4,
        "": 5,
        "site": 6,
        "Cpus": "x",
        "Cpus_STRING": "y",
    }
    index(
        message([A | odd | {"Nested": {"": 1, "a.b": 2, "a": 3}, "Mixed": [1, {"a": 1}, [2]], "Huge": 2**63}])
    )
    found = stored("current-slot")["a"]
    names = ["Pool_AD", "_id_AD", "_timestamp_AD", "Cpus_x_AD", "_AD_AD", "site_AD"]
    assert [found.get(name, found.get("_AD")) for name in names] == [1, 2, 3, 4, 5, 6]
    assert (found["pool"], found["Cpus_STRING"], found["Cpus_STRING_AD"]) == ("p", "y", "x")


def test_thousands_of_site_names_in_attribute_names_leave_the_mapping_bounded(
    index, stored, store, each_store, request
):
    ads = [slot(f"s{n}", Common=n, **{f"Site{n}x{m}_Ok": True for m in range(30)}) for n in range(100)]
    index(message([ad | {"slot1_State": "Idle", "GPUs_GPU_1a2b": {"Id": 1}} for ad in ads]), field_budget=50)
    assert stored("current-slot", Condition("Common", "=", 99))["s99"]["Site99x29_Ok"] is True
    reasons = [each["reason"] for each in store.search("fields")]
    assert (reasons.count(""), reasons.count("generated"), reasons.count("budget")) == (50, 2, 2951)
    if each_store.search:
        mapping = request.getfixturevalue("search").request(
            "GET", f"/{each_store.namespace}-current-slot/_mapping"
        )
        assert (
            sum(name.startswith("Site") for name in next(iter(mapping.values()))["mappings"]["properties"])
            == 49
        )


def test_the_config_can_promote_a_name(index, stored):
    index(message([slot("a", slot1_Load=1)], at=NOW))
    index(message([slot("a", slot1_Load=2)], at=NOW + 1), promote=["SLOT1_load"])
    assert list(stored("current-slot", Condition("slot1_Load", ">", 1))) == ["a"]


def test_a_very_long_key_is_stored_and_deleted(index, stored):
    index(message([slot("x" * 2000)], at=NOW))
    assert len(stored("current-slot")) == 1
    index(message([], at=NOW + 1))
    assert stored("current-slot") == {}


def test_imports_side_by_side_lose_nothing(index, stored):
    first, second = ({"imported": True, "complete": False, "at": NOW + n} for n in (0, 1))
    index(
        message([A], batches=None, **first),
        message([B], batches=None, **second),
        message([C], batch=1, batches=2, **first),
    )
    assert list(stored("current-slot")) == ["a", "b", "c"]


def test_the_string_false_is_never_true(index, stored):
    index(message([slot("a", USE_CCB=True), slot("b", USE_CCB="False", Draining="False")]))
    assert list(stored("current-slot", Condition("USE_CCB", "=", True))) == ["a"]
    assert stored("current-slot", Condition("Draining", "=", True)) == {}
    assert stored("current-slot")["b"]["USE_CCB_STRING"] == "False"
