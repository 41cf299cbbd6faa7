import time
from itertools import permutations

import pytest

from condorbus.common.messages.events import Look, Poll
from condorbus.consumers.subscribers.waiting.ending import FIRST_WORD_SECONDS, UNSEEN_SECONDS, Wait
from condorbus.consumers.subscribers.waiting.schedds import GRACE_SECONDS
from tests.support import EPOCH, job

IDLE, HELD, REMOVED = ({"JobStatus": status, "ExitCode": None} for status in (1, 5, 3))
SKEW = -5000
"""Of the producer's clock."""


class Scene:
    def __init__(self, *ids, ads=(), schedds=("ap",)):
        self.wait, self.now, self.schedds = Wait(ids, has_query=not ids), 0, schedds
        for name in schedds:
            self.wait.coverage.expect(Poll(ad_kind="job_event", scope=name, interval=60), 0, 0)
        self.wait.see_queues(ads, dict.fromkeys(schedds, 1))

    def see(self, *ads):
        for ad in ads:
            self.wait.jobs.see(ad)
        return self

    def after(self, looks=0, seconds=0, error=""):
        """The verdict then. A look is announced a second after it began."""
        for _ in range(looks):
            self.now += 5
            for name in self.schedds:
                look = Look(scope=name, began_at=self.now + SKEW - 1, interval=5, error=error)
                self.wait.coverage.hear("producer", self.now + SKEW, look, self.now)
            self.wait.verdict(self.now)
        self.now += seconds
        found = self.wait.verdict(self.now)
        return found and ": ".join(filter(None, found))


def test_it_waits_for_a_look_that_began_after_it_did_and_then_for_every_job():
    scene = Scene("1", ads=[job(10, TotalSubmitProcs=2), job(11)])
    assert (scene.after(), scene.after(1), scene.after(1)) == (None, None, "succeeded")
    scene = Scene("1")
    assert scene.after(1) is None
    assert scene.see(job(10, **IDLE), job(11, ExitCode=2)).after(9) is None
    assert scene.see(job(10)).after() == "failed: 1.1 exited with 2"


@pytest.mark.parametrize(
    ("end", "verdict"),
    [
        ({"ExitCode": 7, "JobSuccessExitCode": 7}, "succeeded"),
        ({"ExitBySignal": True, "ExitSignal": 9}, "failed: 1.0 was killed by signal 9"),
        (REMOVED, "failed: 1.0 was removed"),
        ({"JobStatus": 3, "LastJobStatus": 4}, "succeeded"),
        ({"ExitCode": None}, "unknown: 1.0 has no exit code"),
    ],
)
def test_the_end_decides_in_whatever_order_the_ads_come(end, verdict):
    for ads in permutations(
        [job(10, **IDLE), job(10, **HELD, EnteredCurrentStatus=EPOCH * 2), job(10, **end)]
    ):
        assert Scene("1.0").see(*ads).after(2) == verdict


def test_a_dags_result_is_its_own_and_progress_counts_each_node_once():
    nodes = [
        job(20, DAGManJobId=1, DAGNodeName="a", ExitCode=1),
        job(30, DAGManJobId=1, DAGNodeName="a"),
        job(40, DAGManJobId=1, DAGNodeName="b", HoldReason="over 20 MB", **HELD),
    ]
    for scene in (Scene("1"), Scene()):
        assert scene.see(job(10, JobStatus=2), *nodes).after(2) is None
        progress = scene.wait.jobs.progress
        assert (progress.states, progress.holds) == ({"succeeded": 1, "held": 1}, {"over * MB": 1})
        assert scene.see(job(10)).after() == "succeeded"
    assert Scene("1").see(job(10, ExitCode=1), nodes[1]).after(2) == "failed: 1.0 exited with 1"


def test_a_dag_that_has_ended_has_dagmans_counts_in_place_of_all_jobs_below_it():
    inner = job(20, DAGManJobId=1, DAGNodeName="a", DAG_NodesDone=7)
    below = [inner, job(30, DAGManJobId=2, DAGNodeName="b", ExitCode=3)]
    for ads in permutations(
        [job(10, JobStatus=2, DAG_NodesDone=1), job(10, DAG_NodesDone=2, DAG_NodesFailed=1)]
    ):
        assert Scene().see(*below, *ads).wait.jobs.progress.states == {"succeeded": 2, "failed": 1}


@pytest.mark.parametrize("ids", [("1",), ()])
def test_a_factory_is_waited_for_until_it_has_made_all_or_is_removed(ids):
    def made(proc, **more):
        return job(10 + proc, TotalSubmitProcs=2, JobMaterializeNextProcId=proc + 1, **more)

    scene = Scene(*ids).see(made(0))
    assert scene.after(9) is None
    assert scene.see(made(1)).after() == "succeeded"
    assert Scene("1.0").see(made(0)).after(2) == "succeeded"
    assert Scene(*ids).see(made(0, **REMOVED)).after(4) == "failed: 1.0 was removed"
    assert Scene(*ids).see(made(0)).after(4 + UNSEEN_SECONDS // 5).startswith("unknown: 1 more jobs")


def test_no_match_is_refused_unless_a_schedd_could_not_be_asked():
    assert Scene("1", "2").see(job(10)).after(2) == "refused: found no job 2 on ap"
    assert Scene().after(2) == "refused: found no matching job on ap"
    scene = Scene("1")
    scene.wait.coverage.expect(Poll(ad_kind="job_event", scope="down", interval=60), 3600, 0)
    assert scene.after(4) == "unknown: found no job 1, and no producer is reading job events from down"
    scene = Scene("1", schedds=())
    assert scene.after(seconds=FIRST_WORD_SECONDS - 1) is None
    assert "no producer" in scene.after(seconds=1)


def test_an_id_of_two_schedds_is_refused_and_of_one_used_twice_the_newer_counts():
    assert Scene("1", ads=[job(10, "a"), job(10, "b")]).after().endswith("choose with --schedd from a, b")
    old = [job(10, ExitCode=1), job(11, ExitCode=1), job(20, DAGManJobId=1, ExitCode=1)]
    anew = {"GlobalJobId": f"ap#1.0#{EPOCH - 7199}"}
    for ads in permutations([*old, job(10, **anew)]):
        scene = Scene("1", ads=ads)
        assert (scene.after(2), scene.wait.jobs.progress.states) == ("succeeded", {"succeeded": 1})
    for ads in permutations([job(10), job(11), job(10, **anew, **IDLE)]):
        assert Scene("1", ads=ads).after(9) is None
        assert Scene("1.1", ads=ads).after(9) == "refused: found no job 1.1 on ap"
    assert Scene("1.1", ads=[job(10, ExitCode=1), job(11)]).after(2) == "succeeded"


def test_an_old_job_is_no_success_while_another_schedd_may_have_its_id():
    for ended, verdict in (
        (EPOCH, "unknown: the job 1 of ap ended at 2026"),
        (int(time.time()), "succeeded"),
    ):
        scene = Scene("1", ads=[job(10, EnteredCurrentStatus=ended)])
        scene.wait.coverage.expect(Poll(ad_kind="job_event", scope="down", interval=60), 3600, 0)
        assert scene.after(4).startswith(verdict)


def test_a_producer_that_stops_or_cannot_read_the_schedd_ends_the_wait():
    scene = Scene("1", ads=[job(10, **IDLE)])
    assert scene.after(2, seconds=GRACE_SECONDS) is None
    assert scene.after(seconds=6) == "unknown: no producer is reading job events from the schedd ap"
    scene = Scene("1", ads=[job(10, **IDLE)])
    assert (scene.after(9, error="no route"), scene.after(20)) == (None, None)
    assert scene.after(20, error="no route") == "unknown: the producer cannot read the schedd ap: no route"
    for schedds in (("ap",), ()):
        scene = Scene("1", ads=[job(10)], schedds=schedds)
        assert (
            scene.after(seconds=GRACE_SECONDS)
            == "unknown: no producer is reading job events from the schedd ap"
        )
    assert Scene("1", ads=[job(10)], schedds=("other",)).after(9).endswith("from the schedd ap")


def test_a_job_that_leaves_no_trace_is_no_success():
    scene = Scene("1", ads=[job(10, **IDLE)])
    for polled_at in (2, 2, 2, 2, 3, 4, 5):
        assert scene.after(2) is None
        scene.wait.see_queues([], {"ap": polled_at})
    assert scene.after() == "unknown: 1.0 has left the queue and is in no history"
