import sys

import pytest
from rich.cells import cell_len

from condorbus.cli.output.printing import Measure, Share, print_csv, print_table
from condorbus.common.ads.measures import unit_of

REASON = "Transfer input files failure at access point ap1 while sending files to the execution point. " * 3
HELD = {
    "job_id": "1742.0",
    "Owner": "alice",
    "RequestMemory": 2048,
    "EnteredCurrentStatus": 1796115605,
    "HoldReason": REASON.strip(),
    "NumHolds": 3,
}


def show(*ads, **settings):
    rows = [[Measure(value, unit_of(name)) for name, value in ad.items()] for ad in ads]
    print_table("", list(ads[0]), rows, **settings)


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


def test_a_pipe_gets_exact_values_unless_the_table_is_for_people(capsys):
    ad = {"Memory": 2000, "ChildCpus": [1, 2], "Name": "a\tb"}
    show(ad)
    show(ad, for_people=True)
    print_table("", ["share"], [[Share(0.256)]], for_people=True)
    assert capsys.readouterr().out.splitlines()[1::2] == [
        "2000\t[1,2]\ta\\tb",
        "1.95 GiB\t1, 2\ta\\tb",
        "26%",
    ]


def test_a_formula_in_a_measure_stays_text_in_csv(capsys):
    print_csv(["a", "b"], [[Measure("=1+1", None), Measure(-1.5, unit_of("Memory"))]])
    assert capsys.readouterr().out.splitlines()[1] == "'=1+1,-1.5"
