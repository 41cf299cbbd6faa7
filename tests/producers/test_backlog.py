"""A history that changes between the questions to the bindings, which a real schedd cannot be timed to do."""

import msgspec
import pytest

from condorbus.common.config import Config, Pool
from condorbus.common.kinds import KINDS
from condorbus.producers.daemons import SIMULATION, Place
from condorbus.producers.history import bindings
from condorbus.producers.history.backlog import read_backlog
from condorbus.producers.history.marks import Checkpoint, number_of
from condorbus.producers.history.reader import Request
from tests.support import EPOCH, job


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Takes the jobs that each question finds. Returns those sent, and the last page."""
    monkeypatch.setenv(f"_CONDOR_{SIMULATION}", str(tmp_path))
    monkeypatch.setattr(bindings, "PAGE_JOBS", range(10, 11))
    config = Config()
    request = Request(
        place=Place("ap"),
        reading=config.reading(Pool(), KINDS["history"]),
        secrets=config.secrets,
        collectors=[],
        spool=str(tmp_path),
        checkpoint=Checkpoint(),
    )

    def run(**held):
        def ask_each(function, calls):
            for call in calls:
                lines = msgspec.json.Encoder().encode_lines(list(map(job, held[call[0].__name__])))
                (tmp_path / "history.jsonl").write_bytes(lines)
                yield from function(*call)

        pages = list(read_backlog(request, ask_each))
        sent = [msgspec.json.decode(item.body) for page in pages for item in page.items]
        return sorted(ad["ClusterId"] * 10 + ad["ProcId"] for ad in sent), pages[-1]

    return run


@pytest.mark.parametrize("newest", [28, 30, 32, 50])
def test_jobs_that_end_between_the_list_and_the_newest_page_leave_no_hole(read, newest):
    sent, last = read(list_backlog=range(30), fetch_newest=range(newest), fetch=range(60))
    assert sent == sorted({*range(30), *range(newest - 5, newest)})
    assert (last.gap, number_of(last.checkpoint.marks[0])) == (None, (2 << 32) + 9)


def test_listed_jobs_that_are_rotated_away_before_their_page_are_a_gap(read):
    sent, last = read(list_backlog=range(60), fetch_newest=range(60), fetch=range(40, 60))
    assert sent == list(range(40, 60))
    assert (last.gap.reason, last.gap.end) == ("rotation", EPOCH + 39 * 60)
