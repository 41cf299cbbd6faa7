import sqlite3
import time
from contextlib import closing

import pytest

from condorbus.producers.state.file import State
from condorbus.producers.state.polltimes import MAX_HOLD_SECONDS, PollTimes


@pytest.fixture
def state(tmp_path):
    with closing(State(tmp_path)) as state:
        yield state


def test_a_store_that_is_deleted_while_in_use_begins_again(state, tmp_path, caplog):
    state.put("a", 1)
    (tmp_path / "producer.sqlite").unlink()
    state.put("b", 2)
    with closing(State(tmp_path)) as later:
        assert (later.get("a", int), later.get("b", int)) == (None, 2)
    assert "is gone" in caplog.text


def test_a_store_that_is_overwritten_while_in_use_is_set_aside(state, tmp_path, caplog):
    state.put("a", 1)
    path = tmp_path / "producer.sqlite"
    with closing(sqlite3.connect(path)) as other:
        other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    path.write_bytes(b"x" * path.stat().st_size)
    state.put("b", 2)
    assert (state.get("a", int), state.get("b", int)) == (None, 2)
    assert "producer.sqlite is damaged" in caplog.text
    assert len(list(tmp_path.glob("producer.sqlite.damaged-*"))) == 1


def test_poll_times_do_not_follow_the_clock_back_even_after_a_restart(state, monkeypatch):
    times = PollTimes(state)
    stamps = [times.stamp()]
    monkeypatch.setattr(time, "time", lambda: stamps[0] - 3600)
    stamps += [times.stamp(), times.stamp(), PollTimes(state).stamp()]
    assert stamps == sorted(set(stamps))


def test_a_clock_that_was_far_ahead_is_followed_once_it_is_mended(state, monkeypatch):
    times, now = PollTimes(state), time.time()
    with monkeypatch.context() as wrong:
        wrong.setattr(time, "time", lambda: now + 2 * MAX_HOLD_SECONDS)
        times.stamp()
    assert times.stamp() < now + MAX_HOLD_SECONDS


def test_a_standby_that_makes_no_polls_does_not_follow_the_clock_back_either(state, monkeypatch):
    times, now = PollTimes(state), time.time()
    times.stamp(save=False)
    monkeypatch.setattr(time, "time", lambda: now - 3600)
    assert times.stamp() >= now


def test_a_standby_keeps_pace_with_the_active_producer_while_the_clock_is_behind(state, monkeypatch):
    active, standby, now, ticks = PollTimes(state), PollTimes(state), time.time(), time.monotonic()
    active.stamp(), standby.stamp(save=False)
    monkeypatch.setattr(time, "time", lambda: now - 3600)
    for third in range(900):
        monkeypatch.setattr(time, "monotonic", lambda third=third: ticks + third / 3)
        last = active.stamp(save=False)
    monkeypatch.setattr(time, "monotonic", lambda: ticks + 305)
    assert standby.stamp() > last
