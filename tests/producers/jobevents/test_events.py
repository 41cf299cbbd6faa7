"""The ads here are as HTCondor 23.9 and 25.14 write them, with times counted from submission."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from condorbus.common.ads.jobevents import EVIDENCE
from condorbus.producers.jobevents.rows import STATUS_AFTER, events_of
from condorbus.producers.jobevents.tally import Tally
from condorbus.producers.jobevents.transitions import MAX_REPEATS
from tests.support import EPOCH

NAMES = {
    "last": "LastJobStatus",
    "runs": "JobRunCount",
    "starts": "NumJobStarts",
    "holds": "NumHolds",
    "reasons": "NumHoldsByReason",
    "suspensions": "TotalSuspensions",
}
DATES = {
    "entered": "EnteredCurrentStatus",
    "matched": "JobCurrentStartDate",
    "executed": "JobCurrentStartExecutingDate",
    "vacated": "LastVacateTime",
    "suspended": "LastSuspensionTime",
    "written": "EpochWriteDate",
    "now": "ServerTime",
}


def ad(status, entered=0, **more):
    found = {"JobStatus": status, "QDate": EPOCH, "Owner": "ada"}
    for name, value in (more | {"entered": entered}).items():
        found |= {DATES[name]: EPOCH + value} if name in DATES else {NAMES.get(name, name): value}
    return found


def rows_of(*sights):
    found, tally = {}, Tally()
    for sight in sights:
        rows, tally = events_of("ap#1.0#0", sight, tally)
        assert not rows.keys() & found.keys()
        assert events_of("ap#1.0#0", sight, tally) == ({}, tally)
        found |= rows
    return found


def story(*sights):
    """`~` marks a time that is inferred."""
    rows = rows_of(*sights).values()
    return " ".join(f"{row['event']}{'~' if row['inferred'] else '@'}{row['time'] - EPOCH}" for row in rows)


RUN = {"last": 1, "runs": 1, "matched": 10, "executed": 12}
RUNNING = ad(2, 10, **RUN)
AFTER_RUN = RUN | {"last": 2, "starts": 1}
SECOND_RUN = {"last": 1, "runs": 2, "starts": 1, "matched": 30, "executed": 31, "vacated": 20}
STORIES = {
    "submitted@0": [ad(1), ad(2, 10, last=1, runs=1, matched=10)],
    "submitted@0 started@12": [RUNNING, RUNNING | {"NumJobStarts": 1}],
    "submitted@0 started@12 finished@20": [ad(4, 20, **AFTER_RUN)],
    "submitted@0 started@10 finished@20": [ad(4, 20, last=2, runs=1, starts=1, matched=10)],
    "submitted@0 started@12 evicted@20 started@31": [RUNNING, ad(2, 30, **SECOND_RUN)],
    "submitted@0 started@12 evicted@20 held@20 released@25": [
        RUNNING,
        ad(5, 20, **AFTER_RUN, holds=1),
        ad(1, 25, **AFTER_RUN | {"last": 5}, holds=1),
    ],
    "submitted@0 started@12 evicted@20 held~30 released~30 started@31": [
        RUNNING,
        ad(2, 30, **SECOND_RUN, holds=1),
    ],
    "submitted@0 held~9 released~9 held~9 removed@9": [ad(1), ad(3, 9, last=5, holds=2)],
    # The first run never began, which the job's log does not count.
    "submitted@0 started@31": [
        ad(1, 20, last=2, runs=1, matched=10, vacated=20),
        ad(2, 30, **SECOND_RUN),
    ],
    # The one start that is counted may be that of either run, until the schedd counts the second.
    "submitted@0 started~31 evicted~30 started@31": [
        ad(2, 30, **SECOND_RUN),
        ad(2, 30, **SECOND_RUN | {"starts": 2}),
    ],
    "submitted@0 evicted@11 held@11": [
        ad(5, 11, last=2, runs=1, matched=10, holds=1, reasons={"TransferInputError": 1})
    ],
    # A policy's one hold was counted three times.
    "submitted@0 started@12 held@20 released@25": [
        RUNNING,
        ad(5, 20, **AFTER_RUN, holds=2, reasons={"JobPolicy": 2}),
        ad(5, 20, **AFTER_RUN, holds=3, reasons={"JobPolicy": 3}),
        ad(1, 25, **AFTER_RUN | {"last": 5}, holds=3, reasons={"JobPolicy": 3}),
    ],
    # The hold was counted a moment before the status changed.
    "submitted@0 started@12 held@20": [
        ad(2, 10, **RUN, holds=1, reasons={"JobPolicy": 1}, HoldReasonCode=3, now=20),
        ad(5, 20, **AFTER_RUN, holds=1, reasons={"JobPolicy": 1}, HoldReasonCode=3),
    ],
    "submitted@0 started@12 removed@20": [
        ad(3, 20, **AFTER_RUN, RemoveReason="The job attribute PeriodicRemove")
    ],
    "submitted@0 started@12 suspended@15 resumed~18 suspended@19 evicted@20 removed@20": [
        ad(7, 10, **RUN, suspensions=1, suspended=15),
        ad(2, 10, **RUN | {"last": 7}, suspensions=1, now=18),
        ad(7, 10, **RUN, suspensions=2, suspended=19),
        ad(3, 20, **AFTER_RUN | {"last": 7}, suspensions=2),
    ],
    "submitted@0 released@5": [
        ad(5, holds=1, HoldReasonCode=15),
        ad(1, 5, last=5, holds=1, LastHoldReasonCode=15),
    ],
    "submitted@0 held@7": [
        ad(5, HoldReasonCode=16),
        ad(1, 1, last=5),
        ad(5, 7, holds=1, LastHoldReasonCode=16),
    ],
    "submitted~50": [ad(1, JobMaterializeNextProcId=3, now=50)],
    "submitted@0 started@12 finished@20 removed@90": [
        ad(3, 90, **AFTER_RUN | {"last": 4}, CompletionDate=EPOCH + 20)
    ],
    "submitted@0 started@12 evicted@21 started@31 finished@40": [
        ad(2, 10, **RUN, starts=1, written=21),
        ad(4, 40, **SECOND_RUN | {"last": 2, "starts": 2}),
        ad(2, 10, **RUN, starts=1, written=21),
    ],
}


@pytest.mark.parametrize("expected", STORIES)
def test_sights_of_a_job_give_its_story(expected):
    assert story(*STORIES[expected]) == expected


def test_each_event_has_the_details_of_its_own_moment():
    hosts = {"RemoteHost": "slot1@b", "LastRemoteHost": "slot1@a"}
    holds = {
        "HoldReason": "over 2048 MB",
        "HoldReasonCode": 34,
        "LastHoldReason": "by bob",
        "LastHoldReasonCode": 1,
    }
    rows = rows_of(
        RUNNING | {"RemoteHost": "slot1@a"},
        ad(2, 30, **SECOND_RUN, **hosts),
        ad(5, 40, **SECOND_RUN | {"last": 2, "starts": 2}, holds=2, LastRemoteHost="slot1@b", **holds),
    )
    by_name = {key.removeprefix("ap#1.0#0#"): row for key, row in rows.items()}
    assert {name: row["RemoteHost"][-1] for name, row in by_name.items() if "RemoteHost" in row} == {
        "started#1": "a",
        "evicted#1": "a",
        "started#2": "b",
        "evicted#2": "b",
        "held#2": "b",
    }
    assert [by_name[f"held#{n}"]["HoldCause"] for n in (1, 2)] == ["by bob", "over * MB"]
    assert [row["sequence"] for row in rows.values()] == list(range(1, 9))


@pytest.mark.parametrize(
    ("end", "outcome"),
    [({"ExitCode": 0}, "succeeded"), ({"ExitCode": 0, "JobSuccessExitCode": 7}, "failed"), ({}, None)],
)
def test_the_last_event_has_the_outcome(end, outcome):
    assert rows_of(ad(4, 20, **AFTER_RUN, **end))["ap#1.0#0#finished#1"].get("Outcome") == outcome


def test_a_count_that_a_user_made_up_gives_a_bounded_number_of_events():
    assert len(rows_of(ad(1, holds=10**18))) == 1 + 2 * MAX_REPEATS


VALUES = st.integers(-1, 8) | st.sampled_from([EPOCH, EPOCH + 9, 1e300, 2.5, "x", True, [], {"JobPolicy": 2}])


@given(st.lists(st.dictionaries(st.sampled_from(EVIDENCE[:20]), VALUES, min_size=5), max_size=5))
def test_no_ads_crash_it_or_give_a_key_twice(sights):
    keys, tally = [], Tally()
    for sight in sights:
        rows, tally = events_of("j", sight, tally)
        assert all(row["event"] in STATUS_AFTER and row["ordinal"] > 0 for row in rows.values())
        keys += rows
    assert len(keys) == len(set(keys))
