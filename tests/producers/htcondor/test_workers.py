import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from condorbus.common.errors import DeadlineError, StoppedError, UnavailableError
from condorbus.producers.htcondor.workers import DaemonStatus, Workers
from tests.servers.server import wait_for
from tests.support import ROOT


def identity():
    yield os.getpid(), os.environ.get("_CONDOR_SEC_TOKEN_DIRECTORY")


def hang():
    yield os.getpid()
    time.sleep(1000)


def say_nothing(path):
    with path.open("a") as file:
        file.write("x")
    time.sleep(1000)
    yield


def die():
    yield os._exit(3)


@pytest.fixture
def workers(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with closing(Workers(2)) as workers:
        yield workers


def test_a_worker_is_reused_only_with_the_same_settings(workers):
    [first], [other], [again] = (
        list(workers.stream(settings, 60, identity))
        for settings in ({"SEC_TOKEN_DIRECTORY": "/a"}, {}, {"SEC_TOKEN_DIRECTORY": "/a"})
    )
    assert first == again
    assert (first[1], other[1]) == ("/a", None)


def test_a_silent_worker_is_killed_at_the_deadline(workers):
    list(workers.stream({}, 60, identity))
    stream = workers.stream({}, 1, hang)
    pid = next(stream)
    with pytest.raises(DeadlineError, match="no answer within 1 s"):
        next(stream)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_worker_that_dies_is_an_outage_and_is_replaced(workers):
    with pytest.raises(UnavailableError, match="exit status 3"):
        list(workers.stream({}, 60, die))
    assert len(list(workers.stream({}, 60, identity))) == 1


def test_daemons_that_hung_last_time_leave_room_for_the_others(workers):
    started, hung = [], DaemonStatus()
    hung.answered = False
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(started.extend, workers.stream({}, 500, hang, daemon=hung)) for _ in range(3)]
        wait_for(lambda: started, "one to start")
        assert len(list(workers.stream({}, 60, identity))) == 1
        assert len(started) == 1
        workers.close()
    assert all(isinstance(call.exception(), StoppedError) for call in calls)


def test_daemons_that_hang_for_the_first_time_give_way_and_do_not_fail_for_it(workers, tmp_path, monkeypatch):
    monkeypatch.setattr("condorbus.producers.htcondor.workers.HUNG_SECONDS", 0.1)
    (begun := tmp_path / "begun").touch()
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(list, workers.stream({}, 500, say_nothing, begun)) for _ in range(2)]
        wait_for(lambda: begun.read_text() == "xx", "both workers to hang")
        assert len(list(workers.stream({}, 60, identity))) == 1
        workers.close()
    assert all(isinstance(call.exception(), StoppedError) for call in calls)


def test_a_daemon_that_hangs_on_two_workers_gives_one_up(workers, tmp_path, monkeypatch):
    monkeypatch.setattr("condorbus.producers.htcondor.workers.HUNG_SECONDS", 0.1)
    (begun := tmp_path / "begun").touch()
    with ThreadPoolExecutor() as threads:
        call = threads.submit(list, workers.stream_each({}, 500, say_nothing, [(begun,), (begun,)]))
        wait_for(lambda: begun.read_text() == "xx", "both workers to hang")
        assert len(list(workers.stream({}, 60, identity))) == 1
        workers.close()
    assert isinstance(call.exception(), StoppedError)


def refuse():
    raise UnavailableError("refused")
    yield


def test_a_daemon_that_hangs_joins_the_rest_until_it_answers_or_refuses_at_once(workers):
    daemon = DaemonStatus()
    list(workers.stream({}, 60, identity, daemon=daemon))
    with pytest.raises(DeadlineError):
        list(workers.stream({}, 1, hang, daemon=daemon))
    assert not daemon.answered
    with pytest.raises(UnavailableError, match="refused"):
        list(workers.stream({}, 60, refuse, daemon=daemon))
    assert daemon.answered


def meet(path, own, other):
    """Ends only if the call that is named `other` has begun."""
    (path / own).touch()
    while not (path / other).exists():
        time.sleep(0.01)
    yield own


def test_two_calls_run_at_once_and_the_third_follows(workers, tmp_path):
    calls = [(tmp_path, "a", "b"), (tmp_path, "b", "c"), (tmp_path, "c", "c")]
    assert sorted(workers.stream_each({}, 60, meet, calls)) == ["a", "b", "c"]


def test_a_slow_call_does_not_hold_up_the_answers_of_the_next(workers, tmp_path):
    answers = workers.stream_each({}, 60, meet, [(tmp_path, "a", "go"), (tmp_path, "b", "b")])
    assert next(answers) == "b"
    (tmp_path / "go").touch()
    assert list(answers) == ["a"]


def talk_or_hang(talks):
    while True:
        time.sleep(0.01 if talks else 600)
        yield


@pytest.mark.parametrize("calls", [[(True,), (False,)], [(False,), (True,)]])
def test_a_hung_call_meets_its_deadline_beside_one_that_keeps_answering(workers, calls):
    with pytest.raises(DeadlineError):
        list(workers.stream_each({}, 3, talk_or_hang, calls))


def test_callers_that_each_want_two_workers_do_not_wait_for_each_other(workers):
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(list, workers.stream_each({}, 60, identity, [()] * 3)) for _ in range(4)]
    assert [len(call.result()) for call in calls] == [3] * 4


def test_a_call_that_ran_ahead_is_killed_when_the_one_before_fails(workers):
    with pytest.raises(UnavailableError, match="exit status 3"):
        list(workers.stream_each({}, 60, die, [(), ()]))
    assert len(list(workers.stream_each({}, 60, identity, [(), ()]))) == 2
