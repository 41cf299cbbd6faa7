"""A schedd that two sites both read."""

import itertools
import time

import pytest

from condorbus.common.config.settings import Config
from condorbus.consumers.index.indexer import Indexer
from condorbus.consumers.summaries.current import latest_rows
from condorbus.consumers.summaries.summariser import Summariser
from tests.support import Outbox, job, message

START = time.time() - 10_000


@pytest.fixture
def hear(store):
    indexer, summariser = Indexer(Config(), store, Outbox()), Summariser(Config(), store, Outbox())
    indexer.take_over()
    summariser.take_over()
    clock = itertools.count()

    def hear(pool, after=0, collector_host="cm.north", kinds=("job", "history"), restart=False, **fields):
        if restart:
            indexer.take_over()
            summariser.take_over()
        fields = {"pool": pool, "origin": pool, "scope": "ap", "collectors": [f"cm.{pool}"]} | fields
        fields |= {"collector_host": collector_host, "at": START + after + next(clock)}
        live = message([job(1, JobStatus=1)], "job", schedds=["ap"], **fields)
        if "history" in kinds:
            indexer.handle(message([job(2)], "history", stream="record", **fields))
        if "job" in kinds:
            indexer.handle(live)
            summariser.handle(live)

    return hear


@pytest.fixture
def places(store):
    """The pools that have the live job, that have the record, and that count the job."""

    def find():
        store.refresh()
        counted = [row["pool"] for row in latest_rows(store) if row["by"] == "total" and row["jobs"]]
        return [
            *(sorted(each["pool"] for each in store.search(p)) for p in ("current-job", "records-*")),
            counted,
        ]

    return find


def test_the_home_pool_has_it_when_it_comes_first(hear, places):
    hear("north")
    hear("south")
    assert places() == [["north"]] * 3


def test_the_home_pool_takes_it_from_one_that_came_first(hear, places):
    hear("south")
    assert places() == [["south"]] * 3
    hear("north")
    assert places() == [["north"]] * 3
    hear("south")
    assert places() == [["north"]] * 3


def test_it_is_counted_once_when_it_changes_hands_after_a_restart(hear, places):
    hear("south")
    hear("north", restart=True)
    assert places() == [["north"]] * 3


@pytest.mark.parametrize("alike", [{}, {"origin": "one"}, {"collectors": ["localhost"]}])
def test_with_its_home_unknown_the_first_pool_keeps_it(hear, places, alike):
    for pool in ("south", "west", "south", "west"):
        hear(pool, **alike)
    assert places() == [["south"]] * 3


def test_another_site_stands_in_after_an_hour_of_silence_until_the_home_is_back(hear, places):
    hear("north")
    hear("south", after=3000)
    assert places()[0] == ["north"]
    hear("south", after=4000)
    assert places()[::2] == [["south"]] * 2
    hear("north", after=4000)
    hear("south", after=4000)
    assert places() == [["north"]] * 3


def test_a_backlog_from_the_home_pool_does_not_send_the_schedd_back_and_forth(hear, places):
    hear("north")
    hear("south", after=9000)
    hear("north", after=100)
    hear("south", after=9000)
    assert places()[:2] == [["north"]] * 2


def test_of_two_pools_that_it_reports_to_the_one_named_first_has_it(hear, places):
    for pool in ("south", "north", "south"):
        hear(pool, collector_host="cm.north, cm.south")
    assert places() == [["north"]] * 3


def test_a_home_pool_that_reads_only_history_hides_no_live_job(hear, places):
    hear("north", kinds=["history"])
    hear("south")
    assert places() == [["south"], ["north"], ["south"]]


def test_the_home_pools_copy_of_a_record_replaces_the_others(hear, store):
    hear("north")
    store.drop("records-history-2026.01")
    hear("south")
    hear("north")
    store.refresh()
    assert [each["origin"] for each in store.search("records-*")] == ["north"]


@pytest.mark.parametrize("collector", ["cm.north", "an-alias"])
def test_a_renamed_pool_has_its_jobs_at_once_and_the_old_name_loses_them_in_time(hear, places, collector):
    site = {"origin": "site", "collectors": [collector]}
    hear("old", **site)
    hear("new", **site)
    assert places()[0] == ["new", "old"]
    hear("new", after=4000, **site)
    assert places()[0] == ["new"]


def test_two_schedds_of_one_name_are_both_kept(hear, places):
    hear("north")
    hear("south", collector_host="cm.elsewhere")
    assert places()[0] == ["north", "south"]


def test_a_pool_that_loses_a_schedd_keeps_its_figures_of_the_past(hear, store):
    hear("south")
    hear("north")
    store.refresh()
    totals = {row["pool"]: row["jobs"] for row in store.search("summary-jobs-*") if row["by"] == "total"}
    assert totals == {"north": 1, "south": 1}
