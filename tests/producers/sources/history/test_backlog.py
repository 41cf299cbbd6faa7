"""A history that changes between the questions to the bindings, which a real schedd cannot be timed to do."""

import random

import msgspec
import pytest

from condorbus.common.ads.kinds import KINDS
from condorbus.common.config.settings import Config, Pool
from condorbus.producers.demo.daemons import SIMULATION
from condorbus.producers.htcondor.interface import Place
from condorbus.producers.sources.history import bindings
from condorbus.producers.sources.history.backlog import read_backlog
from condorbus.producers.sources.history.marks import Checkpoint, label_of, mark_of, shortest_proof
from condorbus.producers.sources.history.steps import Request
from tests.support import EPOCH, job

PAGE = 40


def after(numbers):
    return Checkpoint(shortest_proof([mark_of(job(number)) for number in reversed(numbers)]))


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Takes the jobs that each question finds, the last for all later ones. Returns those sent, and the end."""
    monkeypatch.setenv(f"_CONDOR_{SIMULATION}", str(tmp_path))
    monkeypatch.setattr(bindings, "PAGE_JOBS", range(PAGE, PAGE + 1))
    config = Config()

    def run(*held, checkpoint=None, **more):
        request = Request(
            place=Place("ap"),
            reading=config.reading(Pool(), KINDS["history"]),
            secrets=config.secrets,
            collectors=[],
            spool=str(tmp_path),
            checkpoint=checkpoint or Checkpoint(),
            **more,
        )
        run.asked = []

        def ask_each(function, calls):
            for call in calls:
                numbers = held[min(len(run.asked), len(held) - 1)]
                lines = msgspec.json.Encoder().encode_lines(list(map(job, numbers)))
                (tmp_path / "history.jsonl").write_bytes(lines)
                run.asked.append(call[0].__name__)
                yield from function(*call)

        pages = list(read_backlog(request, ask_each))
        sent = [msgspec.json.decode(item.body) for page in pages for item in page.items]
        return sorted(ad["ClusterId"] * 10 + ad["ProcId"] for ad in sent), pages[-1]

    return run


@pytest.mark.parametrize("start", [0, 30])
def test_a_backlog_that_fits_two_pages_needs_no_list(read, start):
    sent, last = read(range(start + 60), checkpoint=after(range(start)))
    assert sent == list(range(start, start + 60))
    assert (last.gap, last.checkpoint) == (None, after(range(start + 60)))
    assert read.asked == ["survey", "fetch_half", "fetch_half"]


@pytest.mark.parametrize("numbers", [range(81), range(200), [n for n in range(140) if (n // 10 + n) % 2]])
def test_a_half_that_fills_its_page_is_followed_by_the_list(read, numbers):
    sent, last = read(numbers)
    assert (sent, last.gap, last.checkpoint) == (list(numbers), None, after(numbers))
    assert "list_backlog" in read.asked


def test_jobs_that_end_between_the_halves_stay_ahead_of_the_checkpoint(read):
    sent, last = read(range(60), range(64), range(70))
    assert sent[:64] == list(range(64))
    assert (last.gap, last.checkpoint) == (None, after(range(60)))


def test_a_checkpoint_that_is_rotated_away_between_the_halves_is_a_gap(read):
    _, last = read(range(70), range(70), range(20, 70), checkpoint=after(range(10)))
    assert last.gap.reason == "rotation"


def test_a_watched_record_that_is_rotated_away_in_mid_read_is_a_gap(read):
    sent, last = read(range(70), range(70), range(20, 70), watch=frozenset({label_of(mark_of(job(9)))}))
    assert (sent, last.gap.reason) == (list(range(20, 70)), "rotation")


def test_the_checkpoints_records_written_again_hide_nothing(read):
    history = [*range(46, 50), *range(30), 46, 47, 50, 48, 49, *range(51, 90)]
    sent, last = read(history, checkpoint=after(range(46, 50)))
    assert ({*range(30), *range(50, 90)} - set(sent), last.gap) == (set(), None)


def test_listed_jobs_that_are_rotated_away_before_their_page_are_a_gap(read):
    sent, last = read(*[range(200)] * 4, range(40, 200))
    assert sent == list(range(40, 200))
    assert (last.gap.reason, last.gap.end) == ("rotation", EPOCH + 39 * 60)


@pytest.mark.parametrize("seed", range(30))
def test_whatever_ends_or_is_rotated_away_all_up_to_the_checkpoint_is_sent_or_a_gap(read, seed):
    chance = random.Random(seed)
    order = chance.sample(range(400), 400)
    low, high, held = 0, chance.randrange(50, 150), []
    for _ in range(6):
        held.append(order[low:high])
        low, high = low + chance.choice([0, 0, 0, 7]), high + chance.choice([0, 1, 20])
    sent, last = read(*held, checkpoint=after(order[:12]))
    newest = list(map(mark_of, map(job, order))).index(last.checkpoint.marks[0])
    assert newest >= len(held[0]) - 1
    assert set(order[12 : newest + 1]) <= set(sent) or (last.gap and held[-1][0] != order[0])
