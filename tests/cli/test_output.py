import sys

import pytest
from rich.cells import cell_len

from condorbus.cli.output.printing import print_csv, print_table
from condorbus.common.ads.measures import unit_of
from condorbus.consumers.engine.result import Column
from condorbus.consumers.engine.tables import Table

REASON = "Transfer input files failure at access point ap1 while sending files to the execution point. " * 3
HELD = {
    "job_id": "1742.0",
    "Owner": "alice",
    "RequestMemory": 2048,
    "EnteredCurrentStatus": 1796115605,
    "HoldReason": REASON.strip(),
    "NumHolds": 3,
}


def show(*ads, for_people=True):
    columns = [Column(name, unit=unit_of(name)) for name in ads[0]]
    print_table(Table("", columns, [list(ad.values()) for ad in ads]), for_people=for_people)


@pytest.fixture
def screen(monkeypatch, capsys):
    def lines(width, *ads):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("COLUMNS", str(width))
        monkeypatch.setenv("TTY_COMPATIBLE", "0")
        show(*ads)
        shown = capsys.readouterr().out.rpartition("─\n")[2].splitlines()[:-1]
        assert max(map(cell_len, shown)) <= width
        return shown

    return lines


def test_numbers_stand_at_the_right_even_beside_an_odd_value(screen):
    ads = [{"Memory": size, "Name": "a"} for size in (512, 16384, "lots", None)]
    assert screen(80, *ads) == ["512 MiB  a", " 16 GiB  a", "   lots  a", "         a"]


def test_long_text_goes_beneath_its_row_on_a_narrow_screen(screen):
    first, *rest = screen(80, HELD)
    assert " ".join(first.split()) == "1742.0 alice 2 GiB 2026-12-01 09:00:05 UTC 3"
    assert " ".join(line.strip() for line in rest) == f"HoldReason: {REASON.strip()}"


def test_long_text_is_wrapped_in_its_column_where_there_is_room(screen):
    first, *rest = screen(140, HELD)
    assert "UTC  Transfer input" in first
    assert first.endswith(" 3")
    assert {len(line) - len(line.lstrip()) for line in rest} == {first.index("Transfer")}


@pytest.mark.parametrize("width", [20, 40, 80, 140])
def test_no_figure_is_lost_or_broken_however_many_columns_there_are(screen, width):
    ad = {"Name": "計算機" * 30} | {f"A{n}": 10**8 + n for n in range(37)}
    shown = "\n".join(screen(width, ad))
    assert shown.count("計") == 30
    assert all(str(10**8 + n) in shown for n in range(37))


def test_a_name_that_is_too_long_for_its_column_is_not_broken(screen):
    name, host = "slot1_12@" + "n" * 40, "h" * 60
    figures = {f"A{n}": 10**8 for n in range(4)}
    long, _, beneath, short, _ = screen(80, *({"Name": n, "Host": host} | figures for n in (name, "b")))
    assert (long, beneath) == (name, f"    Host: {host}")
    assert short.split() == ["b", *["100000000"] * 4]


def test_a_pipe_gets_tabs_and_plain_values_unless_the_table_is_for_people(capsys):
    ad = {"Memory": 2000, "ChildCpus": [1, 2], "Name": "a\tb", "Share": 0.3412823677066725}
    show(ad, for_people=False)
    assert capsys.readouterr().out.splitlines()[1] == "2000\t[1,2]\ta\\tb\t0.341282"
    print_table(Table("title", ["name", "n"], [["a" * 300, 1], ["b", 20]], ["total", 21]), for_people=True)
    title, heading, rule, first, second, again, total, _ = capsys.readouterr().out.splitlines()
    assert (title, rule, again) == ("title", "-" * 304, rule)
    assert {len(line) for line in (heading, first, second, total)} == {304}
    assert total.split() == ["total", "21"]


def test_a_formula_stays_text_in_csv(capsys):
    print_csv(["a", "b"], [["=1+1", -1.5]])
    assert capsys.readouterr().out.splitlines()[1] == "'=1+1,-1.5"
