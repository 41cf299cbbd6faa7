"""Expressions after `--by`, `--show`, `--sort` and `--columns`, and pages that begin after a sort key."""

import random

import pytest

from condorbus.common.errors import UsageError
from condorbus.consumers.engine.terms import split_terms
from tests.support import EPOCH, job

JOBS = [
    job(1, RequestCpus=1, Size=4),
    job(2, RequestCpus=4, RequestGPUs=2, Size=4.5),
    job(3, RequestCpus=8, Size="big"),
    job(4, RequestCpus=2),
]


def test_commas_and_spaces_separate_terms_but_not_inside_an_expression():
    text = 'a b,c * 2, strcat(d, ", ") -e, f - g'
    assert split_terms(text) == ("a", "b", "c * 2", 'strcat(d, ", ")', "-e", "f - g")


def test_every_option_takes_an_expression(shelf):
    shelf.add("history", JOBS)
    cost = "sum(CoreHr*0.02+GpuHr*0.5)"
    assert shelf.rows("history", show=f"{cost},sum(CoreHr)/count") == [(1.3, 3.75)]
    assert shelf.rows("history", show="sum(RequestCpus>2),avg(ProcId=1),sum(IsShort)") == [(2, 0.25, 0)]
    assert shelf.rows("history", show="count/8") == [(0.5,)]
    assert shelf.rows("history", by="RequestCpus>2", show="sum(CoreHr)", sort="-sum(CoreHr)/count") == [
        (True, 12),
        (False, 3),
    ]
    assert shelf.rows("history", by="Size*2", sort="Size*2") == [(8, 1), (9, 1), (None, 2)]
    assert shelf.rows("history", columns='strcat(Owner, "!"),Size*2', sort="-RequestCpus%3,ProcId") == [
        ("user0!", None),
        ("user1!", None),
        ("user1!", 8),
        ("user2!", 9),
    ]
    assert "2 of 4 ads have no number in Size*2" in shelf.ask("history", show="avg(Size*2)")[1][0]
    with pytest.raises(UsageError, match="corehr stands outside a figure"):
        shelf.ask("history", show="CoreHr/count")


def test_an_expression_has_not_the_unit_of_the_name_that_it_ends_in(shelf):
    names = "MemoryMB,RequestMemory/MemoryMB"
    for asked in ({"columns": names}, {"by": names}):
        columns = shelf.page("history", **asked)[0].columns
        assert [bool(each.unit) for each in columns[:2]] == [True, False]


def test_pages_that_begin_after_a_sort_key_have_each_row_once(shelf):
    values = {
        "CompletionDate": [EPOCH, EPOCH + 1],
        "JobStartDate": [EPOCH - 9, EPOCH - 8, None],
        "Flag": [True, False, None],
        "Real": [0, 0.1 + 0.2, 0.3, -1e-7, 4, [4], 1e15, None],
        "Text": ["a", "A", "", "é", 10, None],
        "Mixed": [1, 2**62, 2**62 + 1, "x", True, [1, 2], None],
    }
    pick = random.Random(1).choice
    shelf.add("history", [job(n, **{name: pick(each) for name, each in values.items()}) for n in range(18)])
    sorts = [
        "",
        "@timestamp",
        "Flag,Real*2",
        *(f"{way}{name}" for name in list(values)[1:] for way in ("", "-")),
    ]
    lists = [{"sort": sort, "columns": "key"} for sort in sorts]
    for asked in (*lists, {"by": "Flag,Mixed"}, {"by": "minute,Text", "sort": "-max(@timestamp)"}):
        rows, after, whole = [], (), shelf.ask("history", **asked)[0]
        for _ in range(0, len(whole), 4):
            result, after = shelf.page("history", limit=5, after=after, **asked)
            rows += result.rows[:4]
        assert rows == whole, asked


def test_a_sort_key_of_another_type_than_any_that_is_left_has_its_place(shelf):
    shelf.add("history", [job(1, Flag=True, Real=1.5, Text="a"), job(2)])
    for sort, value, later in (("Real", "x", 1), ("-Real", "x", 2), ("Flag", 3, 2), ("-Text", [1, 2], 2)):
        after = (value, "2026-01-01T00:00:00.000Z", "p", "")
        assert len(shelf.page("history", sort=sort, after=after)[0].rows) == later, sort
