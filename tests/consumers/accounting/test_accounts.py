from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from condorbus.common.config import settings
from condorbus.common.errors import UsageError
from condorbus.consumers.accounting.accounts import read_accounts
from condorbus.consumers.accounting.spreadsheet import MAX_FILE_BYTES
from condorbus.consumers.engine.language.parser import tree_of
from condorbus.consumers.reports.usage.columns import COLUMNS, SHOWN


def day(month, number=1):
    return datetime(2026, month, number, tzinfo=UTC).timestamp()


def departments(accounts, name):
    return [(since, values["department"]) for since, values in accounts.history(name)]


@pytest.fixture
def read(tmp_path):
    def read(content, day_first=None, zone=UTC):
        path = tmp_path / "accounts.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_accounts(settings.Accounts(file=str(path), day_first=day_first), zone)

    return read


def test_someone_who_moves_and_then_leaves_is_in_each_department_for_her_time(read):
    accounts = read("user,department,since\nann,,2026-06-01\nann,Biology,2026-03-01\nann,Physics\n")
    assert (accounts.name, accounts.key, accounts.field) == ("accounts.csv", "user", "EndUser")
    assert (accounts.columns, accounts.dates) == (("department",), (day(3), day(6)))
    assert departments(accounts, "ann") == [(0, "Physics"), (day(3), "Biology"), (day(6), None)]
    assert accounts.at("ann", day(3) - 1) == {"department": "Physics"}
    assert accounts.at("ann", day(3)) == {"department": "Biology"}
    assert accounts.at("ann", day(6)) is None


def test_nobody_is_listed_before_her_first_row_or_without_one(read):
    accounts = read("user,department,since\nann,Physics,2026-03-01\n")
    assert accounts.at("ann", day(2)) is None
    assert not any(accounts.history(name) for name in ("bob", "ann.lee", "", None, 5, ["ann"]))


def test_a_day_begins_at_midnight_in_the_zone(read):
    accounts = read(
        "user,department,since\nann,A,2026-03-01\nbob,B,1900-01-01", zone=ZoneInfo("America/Chicago")
    )
    assert accounts.dates == (day(3) + 6 * 3600,)
    assert departments(accounts, "bob") == [(0, "B")]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (" ANN ", "A"),
        ("ann@any", "A"),
        ("bob", "B"),
        ("bob@A.org", "B"),
        ("bob@b.org", None),
        ("cy", None),
        ("cy@b.org", "D"),
    ],
)
def test_a_user_matches_with_or_without_her_domain_but_not_a_namesake(read, name, expected):
    accounts = read("user,department\nAnn,A\nbob@a.org,B\ncy@a.org,C\ncy@b.org,D\n")
    assert accounts.at(name, 1) == (expected and {"department": expected})


def test_rows_with_and_without_a_domain_are_merged_and_the_domain_wins(read):
    accounts = read("user,department,since\nann@a.org,C,2026-03\nann,A,\nann,B,2026-03\nann,D,2026-05\n")
    assert departments(accounts, "ann@a.org") == [(0, "A"), (day(3), "C"), (day(5), "D")]
    assert departments(accounts, "ann") == departments(accounts, "ann@a.org")
    assert departments(accounts, "ann@b.org") == [(0, "A"), (day(3), "B"), (day(5), "D")]


def test_a_subgroup_goes_by_its_nearest_listed_parent_and_a_project_does_not(read):
    rows = ",department\nphysics,A\nphysics.hep,B\n"
    groups, projects = read("Group" + rows), read("Project Name" + rows)
    assert (groups.field, projects.field) == ("group", "ProjectName")
    assert departments(groups, "physics.hep.cms") == [(0, "B")]
    assert departments(groups, "Physics.astro") == [(0, "A")]
    assert not groups.history("physics2")
    assert not projects.history("physics.astro")


@pytest.mark.parametrize(
    ("heading", "column"),
    [
        ("Cost Center", "cost_center"),
        ("Département", "departement"),
        ("Wydział", "wydzial"),
        ("PI (lead)", "pi_lead"),
        ("2nd unit", "account_2nd_unit"),
        *[
            (word, f"account_{word.lower()}")
            for word in ("Owner", "Name", "project", "month", "site", "EndUser")
        ],
        *[(word, f"account_{word}") for word in ("ran_in", "cost", "share", "complete", "not")],
    ],
)
def test_a_heading_becomes_a_name_of_its_own_that_a_query_can_use(read, heading, column):
    assert read(f"user,{heading}\nann,x\n").columns == (column,)
    assert tree_of(f'{column} == "x"').parts[0].value == column


def test_no_column_hides_a_figure_of_usage(read):
    figures = sorted({*COLUMNS, *SHOWN})
    assert read(",".join(["user", *figures])).columns == tuple(f"account_{name}" for name in figures)


def test_values_that_differ_in_case_or_spacing_are_one_in_the_first_spelling(read):
    accounts = read("user,department,lab\nann,Earth Science,\nbob,earth  science ,x\nANN,EARTH SCIENCE\n")
    assert accounts.at("ann", 1) == {"department": "Earth Science", "lab": None}
    assert accounts.at("bob", 1) == {"department": "Earth Science", "lab": "x"}


PLAIN = "user,department,since\nann,Génie,2026-03-01\n"


@pytest.mark.parametrize(
    "content",
    [
        *[PLAIN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")],
        *[PLAIN.replace("\n", end) for end in ("\r\n", "\r", ",,\n,,,\n\n")],
        *[PLAIN.replace(",", separator) for separator in (";", "\t", " , ")],
        *[PLAIN.replace("user", heading) for heading in ("USER", "Username", "User name", "Login")],
        "sep=;\n" + PLAIN.replace(",", ";"),
        'Users,,\n"Our" accounts, 2026\nProject:,Pool\n\n' + PLAIN,
        ',"User",,"Department","Since"\n,"ann",,"Génie","March 1, 2026"',
        PLAIN + PLAIN,
        PLAIN.replace("é", "e\u0301"),
        *[PLAIN.replace("ann", name) for name in ("ann\u200b", "ann\0", "\xa0ann", "\uff41nn")],
    ],
)
def test_a_file_reads_the_same_however_a_spreadsheet_saved_it(read, content):
    assert departments(read(content), "ann") == [(day(3), "Génie")]


@pytest.mark.parametrize(
    "written",
    [
        *("2026-03-01", "2026/3/1", "2026-03", "20260301", "1.3.2026", "01.03.26", "46082", "46082.0"),
        *("1 Mar 2026", "March 1, 2026", "01-Mar-26", "March 2026"),
        *("2026-03-01 00:00:00", "2026-03-01T00:00:00Z", "1 Mar 2026 12:00 AM"),
    ],
)
def test_a_date_may_be_spelled_in_many_ways(read, written):
    assert read(f"user;department;since\nann;A;{written}\n").dates == (day(3),)


@pytest.mark.parametrize(
    "written",
    [
        "5",
        "2026",
        "March",
        "1 Mar",
        "Mar-26",
        "3/4",
        "Monday",
        "2026-02-30",
        "3.25.2026",
        "26-03-01",
        "2026-03-01 14:00",
    ],
)
def test_no_part_of_a_date_is_guessed(read, written):
    with pytest.raises(UsageError, match=f"line 2: '{written}' is not a date"):
        read(f"user,department,since\nann,A,{written}\n")


@pytest.mark.parametrize(
    ("other", "day_first", "expected"),
    [
        ("", True, day(4, 3)),
        ("", False, day(3, 4)),
        ("25/04/2026", None, day(4, 3)),
        ("4/25/26 0:00", None, day(3, 4)),
        ("25/04/2026", False, day(3, 4)),
    ],
)
def test_a_date_with_slashes_goes_by_the_setting_or_else_by_the_other_dates(read, other, day_first, expected):
    accounts = read(f"user,department,since\nann,A,03/04/2026\nbob,B,{other}\n", day_first)
    assert departments(accounts, "ann") == [(expected, "A")]


@pytest.mark.parametrize(
    "others", ["", "bob,B,25.4.2026\nbob,B,5/5/2026", "bob,B,25/4/2026\nbob,B,4/26/2026"]
)
def test_a_date_that_can_be_read_two_ways_is_refused(read, others):
    with pytest.raises(UsageError, match=r"line 2: '03/04/2026' .* accounts\.day_first"):
        read(f"user,department,since\nann,A,03/04/2026\n{others}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        ("ann,Physics\n", "no header"),
        ("lab,user\nA,ann\n", "first column is user, group or project"),
        ("user\nann\n", "line 1 has no column to group by"),
        ("user,since\n", "line 1 has no column to group by"),
        ("user,Cost Center,cost-center\n", "'cost-center' has the same name as 'Cost Center'"),
        ("user,lab,User\n", "'User' has the same name as 'user'"),
        ("user,lab,#\n", "'#' cannot be named in a query"),
        ("user,部门\n", "'部门' cannot be named in a query"),
        ("user,lab,until\n", "'until' .* give the later row a `since`"),
        ("user,lab,End date\n", "'End date' .* give the later row a `since`"),
        ("user,lab,Valid from\n", "'Valid from' .* call it `since`"),
        ("user,lab\n,A\n", "line 2 has 'A' but no user"),
        ("user,lab\nann,A,B\n", "line 2: 'B' is in a column with no heading"),
        ("user,,lab\nann,A,B\n", "line 2: 'A' is in a column with no heading"),
        ('Title\nuser,lab\nann,"A\nB"\n\nAnn,C\n', "lines 3 and 6 give 'Ann' the lab 'A B' and 'C'"),
        ('user,lab\nann,"A\nbob,B\n', "line 2 is not valid CSV"),
        (b"PK\x03\x04\x14\x00", "save the sheet as CSV"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(read, content, message):
    with pytest.raises(UsageError, match=rf"accounts\.csv: .*{message}"):
        read(content)


def test_a_file_that_is_too_large_or_missing_is_refused(read, tmp_path):
    with pytest.raises(UsageError, match="at most 16 MiB"):
        read(b"\n" * (MAX_FILE_BYTES + 1))
    with pytest.raises(UsageError, match=r"cannot read .*gone\.csv: No such file"):
        read_accounts(settings.Accounts(file=str(tmp_path / "gone.csv")), UTC)
