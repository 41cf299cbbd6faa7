import random
from collections import defaultdict
from contextlib import closing
from datetime import datetime
from statistics import quantiles
from zoneinfo import ZoneInfo

import pytest

from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.common.units import LAST_DATE
from condorbus.consumers.store import open_store
from condorbus.consumers.store.local import grouping
from condorbus.consumers.store.search import requests
from tests.support import EPOCH, job, slot

from .shelf import Shelf

CHANCE = random.Random(4)
SUMMER_TIME_ENDS = 1793516400  # in Chicago, on 1 November 2026
JOBS = [
    job(
        number,
        CompletionDate=SUMMER_TIME_ENDS + CHANCE.randrange(-3 * 86400, 3 * 86400) // (1 + number % 2 * 30),
        ProjectName=CHANCE.choice(["a", "A", "b", None]),
        RemoteWallClockTime=CHANCE.randrange(1, 9000),
        Size=CHANCE.choice([2, 10, 9.5, None]),
    )
    for number in range(200)
]


@pytest.fixture(autouse=True)
def _late_enough(monkeypatch):
    monkeypatch.setattr("condorbus.common.system.clock.now", lambda: SUMMER_TIME_ENDS + 30 * 86400)


@pytest.mark.parametrize("zone", ["UTC", "America/Chicago", "Asia/Kathmandu"])
def test_periods_group_as_a_plain_calculation_does(shelf, zone):
    shelf.add("history", JOBS)
    labels = {
        "hour": lambda at: at.replace(minute=0).isoformat(timespec="minutes"),
        "day": lambda at: str(at.date()),
        "week": lambda at: str(datetime.fromisocalendar(*at.isocalendar()[:2], 1).date()),
        "month": lambda at: f"{at:%Y-%m}",
    }
    for period, label in labels.items():
        hours = defaultdict(list)
        for ad in JOBS:
            when = datetime.fromtimestamp(ad["CompletionDate"], ZoneInfo(zone))
            hours[label(when), ad.get("ProjectName")].append(ad["RemoteWallClockTime"] / 1800)
        rows = shelf.rows("history", by=f"{period},projectname", show="count,sum(CoreHr)", timezone=zone)
        assert {row[:2]: row[2:] for row in rows} == {
            key: (len(each), pytest.approx(sum(each))) for key, each in hours.items()
        }
        assert [row[0] for row in rows] == sorted(row[0] for row in rows)


def test_two_periods_at_once_give_each_group_once_up_to_the_last_date(shelf):
    ends = [SUMMER_TIME_ENDS + 86400 * days for days in range(-9, 9)]
    shelf.add("history", [job(at, CompletionDate=end) for at, end in enumerate([*ends, LAST_DATE - 3600])])
    assert shelf.rows("history", by="week,month,Owner", since="2026-10-24", until="2026-11-03") == [
        (week, month, f"user{user}", count)
        for week, month, counts in (
            ("2026-10-19", "2026-10", (0, 1, 1)),
            ("2026-10-26", "2026-10", (2, 2, 2)),
            ("2026-10-26", "2026-11", (1, 0, 0)),
            ("2026-11-02", "2026-11", (0, 1, 0)),
        )
        for user, count in enumerate(counts)
        if count
    ]
    assert shelf.rows("history", by="month") == [("2026-10", 9), ("2026-11", 9), ("9999-12", 1)]


def test_each_figure_is_right_under_the_name_as_typed(shelf):
    shelf.add("history", JOBS)
    sizes = [ad["Size"] for ad in JOBS if "Size" in ad]
    seconds = [ad["RemoteWallClockTime"] for ad in JOBS]
    [row], remarks = shelf.ask(
        "history",
        show="COUNT,count(size),sum(Size),avg(Size),min(Size),max(QDate),distinct(Owner),p95(RemoteWallClockTime)",
    )
    assert row == {
        "COUNT": 200,
        "count(size)": len(sizes),
        "sum(Size)": sum(sizes),
        "avg(Size)": pytest.approx(sum(sizes) / len(sizes)),
        "min(Size)": 2,
        "max(QDate)": EPOCH - 7200,
        "distinct(Owner)": 3,
        "p95(RemoteWallClockTime)": pytest.approx(quantiles(seconds, n=100, method="inclusive")[94]),
    }
    assert f"{200 - len(sizes)} of 200 ads have no number in Size, and its figures leave them out." in remarks
    assert len(remarks) == 1
    assert shelf.rows("history", "Size > 99", show="count,sum(Size),median(Size)") == [(0, None, None)]
    assert shelf.rows("epoch", show="count,sum(CoreHr)") == [(0, None)]
    assert shelf.rows("epoch", by="Owner") == []


def test_rows_are_sorted_limited_and_paged(shelf, monkeypatch):
    monkeypatch.setattr(grouping, "FEW_ROWS", 2)
    shelf.add("history", JOBS)
    counts = [count for _, count in shelf.rows("history", by="Size")]
    assert counts == sorted(counts, reverse=True)
    assert [size for size, _ in shelf.rows("history", by="Size", sort="size")] == [2, 9.5, 10, None]
    assert [size for size, _ in shelf.rows("history", by="Size", sort="-Size", limit=2, offset=1)] == [9.5, 2]
    longest = max(JOBS, key=lambda ad: ad["RemoteWallClockTime"])
    assert shelf.rows("history", by="ClusterId", sort="-max(CoreHr)", limit=1) == [(longest["ClusterId"], 10)]
    for name in ("Size", "RequestCpus", "ProjectName"):
        newest = sorted(JOBS, key=lambda ad: (-ad["CompletionDate"], ad["GlobalJobId"]))
        having = sorted((ad for ad in newest if name in ad), key=lambda ad: ad[name], reverse=True)
        expected = [ad["GlobalJobId"] for ad in [*having, *(ad for ad in newest if name not in ad)]]
        assert shelf.keys("history", sort=f"-{name}") == expected
        assert shelf.keys("history", "CoreHr * 2 > 0", sort=f"-{name}", limit=5, offset=3) == expected[3:8]
    assert shelf.rows("history", sort="-job_id", columns="job_id", limit=11)[-1] == ("18.9",)
    assert shelf.ask("history", limit=0) == ([], [])


def test_values_of_every_shape_group_alike(shelf):
    shelf.add("slot", [slot("first", Mixed="text")])
    shelf.add(
        "slot",
        [
            slot("a", ChildCpus=[1, 2], Draining=True, Cpus="Unknown", Mixed=10, Nest={"Kind": "x"}, Arch=64),
            slot("b", ChildCpus=[2], Draining=False, Mixed=9, Nest={"kind": "x", "n": 4}, JobStart=EPOCH),
            slot("c", ChildCpus=[], Draining=True, Cpus=2.0, RemoteOwner=["u", "v"], Arch="64"),
        ],
    )
    for by, expected in {
        "ChildCpus": [(2, 1), ([1, 2], 1), (None, 2)],
        "Draining": [(False, 1), (True, 2), (None, 1)],
        "Cpus": [(1, 2), (2, 1), ("Unknown", 1)],
        "Mixed": [(9, 1), (10, 1), ("text", 1), (None, 1)],
        "nest.KIND": [("x", 2), (None, 2)],
        "JobStart": [(EPOCH, 1), (None, 3)],
        "RemoteOwner": [(["u", "v"], 1), (None, 3)],
        "Arch": [("64", 2), (None, 2)],
    }.items():
        assert repr(shelf.rows("slot", by=by, sort=by)) == repr(expected), by
    assert shelf.rows("slot", show="sum(Cpus),sum(Mixed),max(Nest.n),sum(ChildCpus)") == [(4, 19, 4, 2)]
    assert shelf.keys("slot", "RemoteOwner=v") == ["c"]


def test_a_list_that_repeats_one_text_is_not_that_text(shelf):
    shelf.add("slot", [slot("a", ChildState=["Claimed", "Claimed"]), slot("b", ChildState=["Claimed"])])
    assert shelf.rows("slot", by="ChildState") == [("Claimed", 1), (["Claimed", "Claimed"], 1)]


@pytest.mark.parametrize("server", ["search", "opensearch"])
def test_both_stores_give_the_same_rows_past_10000_groups(configure, server, monkeypatch):
    ads = [job(number, RemoteWallClockTime=number * 1.1) for number in range(10_100)]
    spread = {"by": "ClusterId", "show": "distinct(GlobalJobId),median(RemoteWallClockTime)"}
    answers = []
    for config in (configure(), configure(server)):
        with closing(open_store(config)) as store:
            shelf = Shelf(config, store)
            shelf.add("history", ads)
            by_date = shelf.rows(
                "history", by="CompletionDate,ClusterId,day", show="sum(CoreHr)", sort="-sum(CoreHr)"
            )
            answers.append((by_date, shelf.ask("history", **spread)))
            with monkeypatch.context() as patch:
                patch.setattr(requests, "MAX_SPREAD", 10_099)
                estimates, remarks = shelf.ask("history", **spread)
    assert answers[0] == answers[1]
    assert (len(by_date), by_date[0][:2]) == (10_100, (EPOCH + 10_099 * 60, 1009))
    assert estimates == [pytest.approx(row, abs=1) for row in answers[0][1][0]]
    assert remarks == [
        "There are so many values that the search server has estimated"
        " distinct(GlobalJobId), median(RemoteWallClockTime)."
    ]


@pytest.mark.parametrize(
    ("kind", "parts", "words"),
    [
        ("history", {"show": "total(CoreHr)"}, "is not a figure"),
        ("history", {"show": "sum(CoreHr)*Rate"}, "rate stands outside a figure"),
        ("history", {"by": "Owner", "show": "Owner"}, "--show takes figures"),
        ("history", {"limit": 10**20}, "a limit and an offset are from 0"),
        ("history", {"show": "sum(Owner)"}, "needs numbers"),
        ("history", {"by": "Owner", "sort": "CoreHr"}, "groups sort by a figure"),
        ("history", {"sort": "sum(CoreHr)"}, "without --by"),
        ("history", {"by": "Owner", "columns": "Owner"}, "--columns is for lists"),
        ("history", {"by": "day", "timezone": "../Mars"}, "is not a time zone"),
        ("history", {"jobs": ("alice",)}, "is not a job's id"),
        ("history", {"at": "1h"}, "use --since and --until"),
        ("slot", {"since": "1h"}, "--at shows"),
        ("slot", {"by": "day"}, "only records have periods"),
        ("slot", {"jobs": ("1.0",)}, "slot has none"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(kind, parts, words):
    with pytest.raises(UsageError, match=words):
        Shelf(Config()).ask(kind, **parts)
