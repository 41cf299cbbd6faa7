"""Departments, costs and `--compare` in `usage`, against a calculation that goes hour by hour."""

from collections import Counter
from statistics import median

import pytest

from condorbus.common.config.loading import load
from condorbus.common.config.settings import Prices, Rates
from condorbus.common.errors import UsageError
from condorbus.common.units import parse_reported, period_before
from condorbus.consumers.accounting import rates
from condorbus.consumers.reports.nodes.question import Nodes
from condorbus.consumers.reports.query.question import Query
from condorbus.consumers.reports.usage.question import Usage

from .ledger import (
    EVER,
    FEBRUARY,
    MARCH,
    NOW,
    STORES,
    ZONE,
    Book,
    Job,
    Run,
    at,
    generated,
    local,
    site_with,
    truth,
)

MODES = ["", "finished", "waste"]
IN_MARCH = {"since": "2026-03", "until": "2026-04"}
TESTS = {
    "department=Physics": lambda own, job: own == "Physics",
    "Department=biology": lambda own, job: own == "Biology",
    "department!=Physics": lambda own, job: own not in ("Physics", None),
    'department =!= "Physics"': lambda own, job: own != "Physics",
    "department in (Biology, Medicine)": lambda own, job: own in ("Biology", "Medicine"),
    "department=undefined": lambda own, job: own is None,
    "department~ic": lambda own, job: own in ("Physics", "Medicine"),
    "department=Law": lambda own, job: False,
    "cost_center=4708": lambda own, job: own == "Medicine",
    "department=Physics and RequestCpus>1": lambda own, job: own == "Physics" and job.cores > 1,
    'RequestGPUs == 0 && (department == "Biology" || department is undefined)': (
        lambda own, job: not job.gpus and own in ("Biology", None)
    ),
}


@pytest.fixture(scope="module", params=STORES)
def site(request, tmp_path_factory):
    with site_with(generated(1), request, tmp_path_factory.mktemp("site"), request.param) as site:
        yield site


def flags(mode):
    return {mode: True} if mode else {}


def key_of(by, book=None):
    periods = {"day": "%Y-%m-%d", "month": "%Y-%m"}

    def cell(name, job, when):
        if name in periods:
            return local(when, periods[name])
        return book.department(job, when) if name == "department" else getattr(job, name)

    return lambda job, when: tuple(cell(name, job, when) for name in by.split(","))


def cents(cost):
    return round(100 * cost)


def check(result, by, expected, mode="", prefix=""):
    rows = {tuple(row[name] for name in by.split(",")): row for row in result.rows}
    assert len(rows) == len(result.rows)
    rows = {key: row for key, row in rows.items() if row[f"{prefix}jobs"] or row[f"{prefix}core_hours"]}
    for name in ("jobs", "core_hours", *["gpu_hours"] * (mode != "waste")):
        found = {key: row[prefix + name] for key, row in rows.items()}
        assert found == pytest.approx({key: row[name] for key, row in expected.items()}), name
        assert result.totals[prefix + name] == pytest.approx(sum(found.values()))
    if mode == "waste":
        for key, row in expected.items():
            unused = sum((job.cores - 0.5) * job.hours for job in row["of"])
            assert rows[key][f"{prefix}unused_core_hours"] == pytest.approx(unused)
        return
    for key, row in expected.items():
        assert abs(rows[key][f"{prefix}cost"] - row["cost"]) < 0.01
        assert rows[key][f"{prefix}median_wait_hours"] == (median(row["waits"]) if row["waits"] else None)
    total = int(100 * sum(row["cost"] for row in expected.values()) * 2 + 1) // 2
    assert sum(cents(row[f"{prefix}cost"]) for row in rows.values()) == total
    assert cents(result.totals[f"{prefix}cost"]) == total


def unlisted(result):
    remarks = [each for each in result.remarks if each.startswith("Not in accounts.csv")]
    return {name for each in remarks for name in each.rpartition(": ")[2][:-1].split(", ")}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("seed", "key"), list(enumerate(["user", "group", "project"])))
def test_each_department_has_the_jobs_hours_waits_and_costs_of_its_members_at_the_time(site, seed, key, mode):
    book = Book(key, seed)
    for by, span, period in (
        (["department", "department,month"][seed % 2], EVER, {}),
        (["day,department", f"department,{key}"][seed % 2], MARCH, IN_MARCH),
    ):
        result = site.ask(Usage, book, by=by, **period, **flags(mode))
        check(result, by, expected := truth(site.jobs, key_of(by, book), span, mode=mode), mode)
        assert sum(row["share"] for row in result.rows) == pytest.approx(1, abs=1e-4)
        strangers = [job for place, row in expected.items() if None in place[:2] for job in row["of"]]
        assert unlisted(result) == {getattr(job, key) or "(none)" for job in strangers}


@pytest.mark.parametrize("seed", [2, 3])
def test_that_holds_for_other_jobs_and_other_moves(request, tmp_path, seed):
    with site_with(generated(seed, 60), request, tmp_path) as site:
        book, by = Book("user", seed), "department,day"
        for mode in MODES:
            result = site.ask(Usage, book, by=by, **flags(mode))
            check(result, by, truth(site.jobs, key_of(by, book), mode=mode), mode)


@pytest.mark.parametrize(("number", "where"), list(enumerate(TESTS)))
def test_a_test_of_the_file_chooses_by_the_department_at_the_time(site, number, where):
    book = Book(["user", "project", "group"][number % 3], number)

    def keep(job, when):
        return TESTS[where](book.department(job, when), job)

    for mode in ("", MODES[1 + number % 2]):
        result = site.ask(Usage, book, by="user", where=where, **IN_MARCH, **flags(mode))
        check(result, "user", truth(site.jobs, key_of("user"), MARCH, keep, mode), mode)
    records = site.ask(Query, book, kind="history", where=where, columns="GlobalJobId").rows
    assert {row["GlobalJobId"] for row in records} == {
        job.id for job in site.jobs if job.is_in_history and keep(job, job.end)
    }
    runs = Counter(
        run.machine
        for job in site.jobs
        for run in job.runs
        if MARCH[0] <= run.end < MARCH[1] and keep(job, run.end)
    )
    assert {
        row["machine"]: row["runs"] for row in site.ask(Nodes, book, where=where, **IN_MARCH).rows
    } == runs


@pytest.mark.parametrize("mode", MODES[:2])
def test_the_total_cost_is_the_same_to_the_cent_however_the_rows_are_cut(site, mode):
    totals = set()
    for by in ("machine", "gpu_model,week", "department,hour", "RequestCpus>1"):
        result = site.ask(Usage, Book("user"), by=by, **IN_MARCH, **flags(mode))
        totals |= {sum(cents(row["cost"]) for row in result.rows), cents(result.totals["cost"])}
    assert totals == {cents(truth(site.jobs, lambda *_: 0, MARCH, mode=mode)[0]["cost"])}


def test_a_job_across_a_move_is_charged_to_both_and_a_correction_changes_the_past(request, tmp_path):
    run = Run(at("2026-03-09 21:00"), at("2026-03-10 07:00"), "node", None)
    with site_with([Job(1, "ann@x.org", "g", "p", [run])], request, tmp_path) as site:

        def charged(day, **options):
            book = f"user,department,since\nann,Physics,\nann,Biology,{day}\n"
            rows = site.ask(Usage, book, Rates(core_hour=0.5), by="department", **options).rows
            return {row["department"]: (row["jobs"], row["cost"]) for row in rows}

        assert charged("2026-03-10") == {"Physics": (0, 3), "Biology": (1, 7)}
        assert charged("2026-03-10", finished=True) == {"Biology": (1, 10)}
        assert charged("2026-03-11") == {"Physics": (1, 10)}


def test_an_unlisted_user_whose_only_job_never_ran_is_named(request, tmp_path):
    with site_with([Job(1, "bo@x.org", "g", "p", [], "removed", end=MARCH[0])], request, tmp_path) as site:
        assert unlisted(site.ask(Usage, Book("user"), by="department")) == {"bo@x.org"}


def test_or_between_the_file_and_the_job_is_refused(site):
    with pytest.raises(UsageError, match=r"department is a column of accounts.csv, .* with `and`"):
        site.ask(Usage, Book("user"), where="department=Physics or RequestCpus>1")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": "owner,Day,site", "where": "Owner=annika and RequestCpus>1"},
        {"by": "RequestCpus>1,ran_in"},
    ],
    ids=str,
)
def test_a_broken_accounts_file_breaks_only_the_questions_that_use_it(site, options):
    broken = "user,department,since\nann,Physics,soon\n"
    assert site.ask(Usage, broken, **options).rows == site.ask(Usage, **options).rows
    with pytest.raises(UsageError, match=r"accounts.csv: line 2.*soon"):
        site.ask(Usage, broken, **options | {"by": "department"})


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("core_hour = -1", "rates.core_hour"),
        ('gpu_hour = "cheap"', "rates.gpu_hour"),
        ("core_hour = nan", "rates.core_hour"),
        ("core_hour = inf", "rates.core_hour"),
        ("gpu_models = { A100 = -2 }", "rates.gpu_models.A100"),
        ("since.2027-01-01.core_hour = nan", "rates.since.2027-01-01.core_hour"),
        ("since.2027-13-01.core_hour = 1", "rates.since.2027-13-01 needs a date"),
    ],
)
def test_a_bad_rate_is_refused_by_its_name(tmp_path, text, named):
    (path := tmp_path / "config.toml").write_text(f"[rates]\n{text}\n")
    with pytest.raises(UsageError, match=named):
        load({"config": str(path)})


def test_a_date_without_dashes_is_not_taken_for_epoch_seconds():
    assert rates.Rates(Rates(since={"20270101": Prices(core_hour=1)}), ZONE).dates == [at("2027-01-01")]


@pytest.mark.parametrize(
    ("since", "until", "now", "before"),
    [
        ("last-month", "", "2026-04-10 12:00", ("2026-02-01", "2026-03-01")),
        ("last-month", "", "2026-03-31 12:00", ("2026-01-01", "2026-02-01")),
        ("2026-04", "2026-07", "2026-08-01", ("2026-01-01", "2026-04-01")),
        ("last-year", "", "2026-04-10", ("2024-01-01", "2025-01-01")),
        ("last-week", "", "2026-04-01", ("2026-03-16", "2026-03-23")),
        ("last-week", "", "2026-04-08", ("2026-03-23", "2026-03-30")),
        ("this-month", "", "2026-04-10 12:00", ("2026-03-01", "2026-03-10 12:00")),
        ("this-month", "", "2026-04-10 00:00", ("2026-03-01", "2026-03-10")),
        ("this-month", "", "2026-03-30 01:00", ("2026-02-01", "2026-03-01")),
        ("2026-04", "", "2026-04-10 12:00", ("2026-03-01", "2026-03-10 12:00")),
        ("this-week", "", "2026-04-01 09:00", ("2026-03-23", "2026-03-25 09:00")),
        ("this-week", "", "2026-04-06 09:00", ("2026-03-30", "2026-03-30 09:00")),
        ("this-week", "", "2026-06-03 09:00", ("2026-05-25", "2026-05-27 09:00")),
        ("this-year", "", "2026-01-20 09:00", ("2025-01-01", "2025-01-20 09:00")),
        ("this-year", "", "2028-02-29 09:00", ("2027-01-01", "2027-03-01")),
        ("today", "", "2026-04-01 09:00", ("2026-03-31", "2026-03-31 09:00")),
        ("24h", "", "2026-03-29 12:00", ("2026-03-27 11:00", "2026-03-28 11:00")),
        ("2026-03-10", "2026-03-20", "2026-04-01", ("2026-02-28", "2026-03-10")),
    ],
)
def test_the_period_before_goes_by_the_calendar(since, until, now, before):
    start, end = parse_reported(since, until, ZONE, at(now))
    assert period_before(start, min(end, at(now)), ZONE, since) == tuple(map(at, before))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("since", "now", "span", "before"),
    [
        ("last-month", NOW, MARCH, FEBRUARY),
        ("this-month", NOW, (MARCH[1], NOW + 1), (MARCH[0], at("2026-03-10 12:00"))),
        (
            "last-week",
            at("2026-04-01"),
            (at("2026-03-23"), at("2026-03-30")),
            (at("2026-03-16"), at("2026-03-23")),
        ),
    ],
    ids=["a month", "a month under way", "a week of 167 hours"],
)
def test_compare_sets_each_row_beside_its_past_also_if_it_has_nothing_else(
    site, since, now, span, before, mode
):
    book, by = Book("user"), "department,user,project"
    result = site.ask(Usage, book, now=now, by=by, since=since, compare=True, **flags(mode))
    present, past = (truth(site.jobs, key_of(by, book), each, mode=mode) for each in (span, before))
    assert past.keys() - present.keys()
    check(result, by, present, mode)
    check(result, by, past, mode, "previous_")
    size = "unused_core_hours" if mode == "waste" else "core_hours"
    for row in (*result.rows, result.totals):
        was = row[f"previous_{size}"]
        assert row["change"] == (pytest.approx(row[size] / was - 1, abs=1e-5) if was else None)
    assert sum(row["share"] for row in result.rows) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("mode", MODES)
def test_compare_by_month_sets_each_row_beside_the_month_before_its_own(site, mode):
    book, following = Book("user"), {"2026-01": "2026-02", "2026-02": "2026-03", "2026-03": "2026-04"}
    result = site.ask(Usage, book, by="department,month", since="2026-02", compare=True, **flags(mode))
    key = key_of("department,month", book)
    check(result, "department,month", truth(site.jobs, key, (FEBRUARY[0], NOW + 1), mode=mode), mode)
    past = truth(site.jobs, key, (at("2026-01-01"), MARCH[1]), mode=mode)
    shifted = {(own, following[month]): row for (own, month), row in past.items()}
    check(result, "department,month", shifted, mode, "previous_")


@pytest.mark.parametrize(("mode", "sort"), [("", "previous_cost"), ("waste", "previous_unused_core_hours")])
def test_a_limit_keeps_the_first_of_the_sorted_rows_with_the_shares_and_totals_of_all(site, mode, sort):
    options = {"since": "last-month", "compare": True, **flags(mode)}
    whole, first = site.ask(Usage, **options), site.ask(Usage, sort=f"-{sort}", limit=3, **options)
    assert first.rows == sorted(whole.rows, key=lambda row: -row[sort])[:3]
    assert (first.total, first.totals) == (len(whole.rows), whole.totals)


def test_compare_copes_with_periods_that_are_empty_or_have_no_past(site):
    for options in (
        {"since": "2030-01", "by": "month"},
        {"since": "0"},
        {"by": "year", "until": "0"},
        {"since": "2026-03", "until": "2026-03"},
        {"since": "2026-03", "until": "9000-01-01"},
    ):
        result = site.ask(Usage, compare=True, **options)
        before = sum(row["previous_core_hours"] for row in result.rows)
        assert result.totals["previous_core_hours"] == pytest.approx(before), options
