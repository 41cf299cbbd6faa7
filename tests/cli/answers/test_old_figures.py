"""Wherever slot figures are shown, those that are out of date say so, and give their age."""

import time
from contextlib import closing

import pytest

from condorbus.consumers.export.metrics.exporters import Prometheus
from condorbus.consumers.export.metrics.feeds import Follower
from condorbus.consumers.index.indexer import Indexer
from condorbus.consumers.store import open_store
from condorbus.consumers.summaries.summariser import Summariser
from tests.consumers.state.test_scopes import poll, queue_of, started
from tests.consumers.web.asking import page
from tests.support import Outbox, message, slot

OLD = 'condorbus_snapshot_old{kind="slots",pool="p"} 1.0'


def plant(config, trouble):
    """Slots that were read two hours ago, and schedds that answer now. Returns what a follower has."""
    now, gauges = time.time(), Prometheus(print)
    slots = [slot("a", Cpus=4), slot("b", Cpus=4)]
    with closing(open_store(config)) as store:
        indexer, summariser = (started(each(config, store, Outbox())) for each in (Indexer, Summariser))
        handlers = [indexer, summariser, Follower(gauges, (), None, store)]

        def hear(*messages):
            for each in messages:
                for handler in handlers[:2] if each.kind == "job" else handlers:
                    handler.handle(each)

        hear(message(slots, at=now - 7300), poll("slot", now - 7300))
        if trouble == "the summary consumer has stopped":
            handlers.remove(summariser)
        if trouble in ("the summary consumer has stopped", "none"):
            hear(message(slots, at=now), poll("slot", now))
        elif trouble == "the last poll failed":
            hear(poll("slot", now, ok=False, error="no answer"))
        if summariser in handlers:
            hear(*queue_of("a", 1, now), *queue_of("b", 1, now))
    return gauges.text()


def is_marked(text):
    return "out of date:" in text.lower()


def shown(cli):
    return {
        "summary": cli("summary").stdout,
        "page": page(cli.config, "overview"),
        "query": cli("query", "slot").stderr,
        "slots": cli("slots").stderr,
        "search": page(cli.config, "query/slot"),
        "ad": page(cli.config, "ad?kind=slot&pool=p&key=a"),
    }


@pytest.mark.parametrize("trouble", ["the last poll failed", "polls have stopped"])
def test_with_the_collector_down_and_a_schedd_up_slot_figures_are_marked(cli, trouble):
    assert OLD in plant(cli.config, trouble)
    for place, text in shown(cli).items():
        assert is_marked(text), place
        assert "2 h ago" in text, place
    assert cli.summary("slots")["total", "total"]["old"] == trouble
    assert 7300 <= cli.summary("slots")["total", "total"]["age"] < 7900
    assert "old" not in cli.summary("jobs")["total", "total"]
    assert OLD in cli("metrics", "--stored", "--once").stdout


def test_with_the_summary_consumer_stopped_its_figures_are_marked(cli):
    plant(cli.config, trouble := "the summary consumer has stopped")
    texts = shown(cli)
    for place in ("summary", "page"):
        assert trouble in texts[place]
        assert "2 h ago" in texts[place]
    assert texts["query"] == ""
    assert OLD in cli("metrics", "--stored", "--once").stdout


def test_current_figures_are_not_marked(cli):
    assert OLD.replace("1.0", "0.0") in plant(cli.config, "none")
    assert not [place for place, text in shown(cli).items() if is_marked(text)]
