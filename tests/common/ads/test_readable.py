from zoneinfo import ZoneInfo

import pytest

from condorbus.common.ads.measures import DATE, unit_of
from condorbus.common.ads.readable import readable
from condorbus.common.units import parse_duration


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("RequestMemory", 2048, "2 GiB"),
        ("RequestMemory", 2000.0, "1.95 GiB"),
        ("RequestMemory", 1000, "1000 MiB"),
        ("RequestMemory", 1023.9, "1 GiB"),
        ("RequestDisk", 3 << 30, "3 TiB"),
        ("BytesSent", 0, "0 B"),
        ("RemoteWallClockTime", 0.25, "0.25s"),
        ("RemoteWallClockTime", 59.7, "1m 00s"),
        ("RemoteWallClockTime", 3599.9, "1h 00m"),
        ("RemoteWallClockTime", 86399, "1d 00h"),
        ("MaxWallTimeMins", 125, "2h 05m"),
        ("QueueHrs", 51.2, "2d 03h"),
        ("CoreHr", 1234567.89, "1234568 h"),
        ("CoreHr", 12.345, "12.3 h"),
        ("GpuHr", 0.0001, "<0.01 h"),
        ("GpuHr", 0, "0 h"),
        ("QDate", 1796115605, "2026-12-01 09:00:05 UTC"),
        ("@timestamp", "2026-12-01T09:00:05.250Z", "2026-12-01 09:00:05 UTC"),
        ("ClusterId", 123456789012345678, "123456789012345678"),
        ("Cpus", 12000000.0, "12000000"),
        ("LoadAvg", 0.00001234, "0.0000123"),
        ("LoadAvg", 99.99, "100"),
        ("Rank", -2.3456, "-2.35"),
        ("ChildMemory", [1024, 512], "1 GiB, 512 MiB"),
        ("ChildName", ["a", ["b"]], 'a, ["b"]'),
        ("NumHoldsByReason", {"JobPolicy": 2, "UserRequest": 1}, "JobPolicy=2, UserRequest=1"),
        ("Memory", None, ""),
    ],
)
def test_a_value_is_rounded_and_has_its_unit(name, value, shown):
    assert readable(value, unit_of(name)) == shown


@pytest.mark.parametrize("name", ["Memory", "RemoteWallClockTime", "CoreHr", "QDate"])
@pytest.mark.parametrize(
    "value",
    [
        "lots",
        "2048",
        "2026-12-01",
        True,
        -1,
        -0.123456,
        2**63 - 1,
        10**400,
        1e300,
        float("inf"),
        float("nan"),
        [],
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_odd_value_is_shown_as_it_is(name, value):
    assert readable(value, unit_of(name)) == str(value)


def test_a_date_is_in_the_zone_unless_it_is_none_that_the_calendar_has():
    berlin = ZoneInfo("Europe/Berlin")
    assert readable("2026-10-25T00:30:00.000Z", DATE, berlin) == "2026-10-25 02:30:00 CEST"
    assert readable("2026-10-25T01:30:00.000Z", DATE, berlin) == "2026-10-25 02:30:00 CET"
    assert readable(0, DATE, berlin) == "0"
    assert readable(253402300799, DATE, berlin) == "253402300799"


@pytest.mark.parametrize("seconds", [0, 1.5, 45, 754, 7500, 400_000, 10**9])
def test_a_duration_can_be_typed_back(seconds):
    assert parse_duration(readable(seconds, unit_of("JobDuration"))) == pytest.approx(seconds, rel=0.02)
