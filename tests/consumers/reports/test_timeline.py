import pytest

from condorbus.consumers.reports.why.timeline import timeline
from tests.support import EPOCH, job

HOLD = ["held", "released"]


def events(*names, time):
    """As the producer infers them at one sight of the job, in the order of a store, which is any."""
    rows = [
        {"event": name, "sequence": at, "ordinal": names[:at].count(name), "time": time, "inferred": True}
        for at, name in enumerate(names, 1)
    ]
    return rows[::-1]


def run(number, **more):
    return {"JobCurrentStartDate": EPOCH + 10 * number, "NumJobStarts": number} | more


def told(*arguments):
    return [each.event for each in timeline(*arguments)]


@pytest.mark.parametrize("seen_after", [0, 5])
def test_a_hold_and_its_release_come_between_their_runs_however_late_they_were_seen(seen_after):
    seen = events("started", *HOLD, "started", *HOLD, "started", time=EPOCH + 30 + seen_after)
    story = told(job(1, **run(3)), [run(1), run(2), run(3)], seen)
    assert story == ["submitted", "run", *HOLD, "run", *HOLD, "run", "finished"]


def test_a_release_comes_before_a_run_whose_program_has_yet_to_begin():
    running = job(0, JobStatus=2, **run(2, NumJobStarts=1))
    assert told(running, [run(1)], events("started", *HOLD, time=EPOCH + 20)) == [
        "submitted",
        "run",
        *HOLD,
        "run",
    ]


def test_a_run_comes_before_the_holds_of_its_own_second():
    seen = events("started", *HOLD, "held", time=EPOCH + 10)
    held = job(0, JobStatus=5, EnteredCurrentStatus=EPOCH + 10, **run(1))
    assert told(held, [run(1)], seen) == ["submitted", "run", *HOLD, "held"]


def test_without_events_a_hold_comes_after_the_runs_that_did_not_know_of_it():
    last = run(2, LastHoldReason="policy")
    assert told(job(1, **last), [run(1), last], []) == ["submitted", "run", "held", "run", "finished"]
