import pytest

from condorbus.common.ads.derived import Groups
from condorbus.common.config.settings import Config
from condorbus.consumers.summaries import slots
from condorbus.consumers.summaries.current import latest_rows
from condorbus.consumers.summaries.summariser import Summariser
from condorbus.consumers.summaries.tallies import summarise
from tests.support import Outbox, message, schedd, slot


def by_place(rows):
    return {(row["by"], row["key"]): row for row in rows}


def test_each_core_and_gpu_counts_once():
    shared = {"TotalCpus": 8, "TotalGPUs": 2, "GPUs_DeviceName": "G"}
    rows = by_place(
        summarise(
            "slot",
            [
                slot("p", Cpus=5, GPUs=0, PartitionableSlot=True, **shared),
                slot("d", Cpus=3, GPUs=2, State="Claimed", RemoteOwner="ada@x", SlotWeight=6, **shared),
                slot("b", Cpus=8, BackfillSlot=True, **shared),
                slot("daemon", Cpus=8, MyType="StartD"),
            ],
        )
    )
    expected = {"slots": 2, "cpus": 8, "gpus": 2, "weight": 11, "claimed_share": 0.375, "idle_share": 0.625}
    assert rows["total", "total"].items() >= (expected | {"backfill_slots": 1, "backfill_cpus": 8}).items()
    assert (rows["gpu_model", "G"]["slots"], rows["user", "ada@x"]["cpus"]) == (1, 3)
    assert rows["slot_type", "Partitionable"]["idle_cpus"] == 5


@pytest.mark.parametrize("room", [1, 3, 1000])
def test_slots_that_are_nearly_alike_count_each_in_its_own_rows(monkeypatch, room):
    monkeypatch.setattr(slots, "_MAX_SORTS", room)
    differences = [
        {},
        {"Memory": 1},
        {"GPUs": 1},
        {"GPUs": 2, "CUDADeviceName": "G"},
        {"AccountingGroup": "g.ada.l"},
        {"AccountingGroup": "g.ada.l", "Owner": "ada.l"},
        {"AccountingGroup": "g.ada.l", "AcctGroupUser": "ada.l"},
        {"GLIDEIN_Site": ["a list"]},
    ]
    rows = by_place(summarise("slot", [slot("a", Cpus=2) | each for each in differences * 5]))
    assert rows["total", "total"].items() >= {"slots": 40, "cpus": 80, "unusable_memory_cpus": 10}.items()
    assert {key: row["gpus"] for (by, key), row in rows.items() if by == "gpu_model"} == {
        "(none)": 5,
        "G": 10,
    }
    groups = {key: row["slots"] for (by, key), row in rows.items() if by == "group"}
    assert groups == {"(none)": 25, "g": 10, "g.ada": 5}
    assert rows["site", "(none)"]["slots"] == 40


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"Memory": 499}, "memory"),
        ({"Disk": 1048575}, "disk"),
        ({"Draining": True}, "draining"),
        ({"State": "Drained"}, "draining"),
        ({"GLIDEIN_ToRetire": 100, "MyCurrentTime": 101}, "retiring"),
        ({"GLIDEIN_ToRetire": 100, "MyCurrentTime": 99, "Memory": 500, "Disk": 1048576}, None),
        ({"Draining": "False"}, None),
        ({"Memory": 0, "State": "Claimed"}, None),
    ],
)
def test_idle_cores_are_unusable_for_a_reason(attributes, reason):
    total = summarise("slot", [slot("a", Cpus=4) | attributes])[0]
    counted = {name for name, value in total.items() if name.startswith("unusable") and value == 4}
    assert counted == ({"unusable_cpus", f"unusable_{reason}_cpus"} if reason else set())


@pytest.mark.parametrize(
    ("ad", "expected"),
    [
        ({"RemoteGroup": "r", "AcctGroup": "a"}, "r"),
        ({"RemoteGroup": "<none>", "AcctGroup": "a"}, "a"),
        ({"AccountingGroup": "g.sub.ada@x.example"}, "g.sub"),
        ({"AccountingGroup": "g.ada.l", "Owner": "ada.l"}, "g"),
        ({"AccountingGroup": "ada.l@x", "RemoteOwner": "ada.l@x"}, "(none)"),
        ({"AccountingGroup": 5}, "(none)"),
    ],
)
def test_the_group_is_found_by_its_rule(ad, expected):
    assert Groups().of(ad) == expected


@pytest.mark.parametrize("value", [None, "text", True, [1], {"a": 1}, -1, 0])
def test_no_attribute_can_break_a_summary(value):
    whole = slot(
        "a", GPUs=1, Disk=1, SlotWeight=1, GLIDEIN_ToRetire=1, MyCurrentTime=2, AccountingGroup="g.u"
    )
    assert summarise("slot", [whole | {name: value} for name in whole])[0]["slots"] == len(whole)
    whole = schedd("a", ShadowsRunning=1, MaxJobsRunning=1, RecentDaemonCoreDutyCycle=1, TotalIdleJobs=1)
    assert all(summarise("schedd", [whole | {name: value}])[0]["schedds"] == 1 for name in whole)


@pytest.mark.parametrize(
    ("attributes", "overloaded"),
    [
        ({"ShadowsRunning": 98, "MaxJobsRunning": 100}, True),
        ({"ShadowsRunning": 97, "MaxJobsRunning": 100, "RecentDaemonCoreDutyCycle": 0.98}, False),
        ({"RecentDaemonCoreDutyCycle": 0.99}, True),
        ({"RecentDaemonCoreDutyCycle": 0.99, "CurbMatchmaking": False}, False),
        ({"CurbMatchmaking": True}, True),
    ],
)
def test_a_schedd_is_overloaded_by_its_rule(attributes, overloaded):
    assert [row["overloaded"] for row in summarise("schedd", [schedd("a", **attributes)])] == [overloaded] * 2


def test_only_a_whole_and_current_snapshot_is_summarised_stored_and_published(store, stored):
    outbox = Outbox()
    summariser = Summariser(Config(), store, outbox)
    summariser.take_over()
    first, last = message([slot("a")], at=20, batches=None), message([slot("b")], at=20, batch=1, batches=2)
    for each in (message([slot("x")], at=10, batch=1, batches=2), first, first, last):
        summariser.handle(each)
    summariser.take_over()
    summariser.handle(message([], at=15))
    [(topic, rows)] = outbox.sent
    assert (topic, rows["total#total"]["slots"]) == ("summary.p.slots", 2)
    assert stored("summary-slots-1970.01")["total"]["slots"] == 2
    assert latest_rows(store) == list(rows.values())
