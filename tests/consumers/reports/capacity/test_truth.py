"""Drawn pools, against a truth that is added up five minutes at a time from what was drawn."""

import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import count
from zoneinfo import ZoneInfo

import pytest

from condorbus.consumers.reports.capacity import polls, rollups
from tests.cli.answers.ads import idle
from tests.support import slot

from .ledger import DAY, HOUR, ran

TICK = 300
START = int(datetime(2026, 2, 27, tzinfo=UTC).timestamp())
CLOCKS_CHANGE = int(datetime(2026, 3, 8, 8, tzinfo=UTC).timestamp())
PLACES = [("A", None), ("A", "G1"), ("B#2", "G1"), ("B#2", "G2"), (None, None)]
SHUT = {
    "draining": {"State": "Drained"},
    "retiring": {"GLIDEIN_ToRetire": 1_000_000_000, "MyCurrentTime": START},
    "broken": {"SlotBrokenReason": "x"},
    "offline": {"Offline": True},
    "owner": {"State": "Owner"},
}
REASONS = ("quota", "no_match", "little_memory", "turnover")
SPLITS = {
    "claimed": ("good_work", "reserved_unused", "badput", "no_job"),
    "waiting": (*REASONS, "concurrency_limit", "schedd_limit", "no_negotiator", "little_else", "unexplained"),
    "unavailable": tuple(SHUT),
    "capacity": ("claimed", "waiting", "no_demand", "unknown_demand", "unavailable"),
}


class Drawn:
    """Polls around the end of a month and a change of the clocks. Each place has 8 claimed cores, and more at times."""

    def __init__(self, seed, ledger):
        self.chance, self.ledger = random.Random(seed), ledger
        self.ticks = {}
        """The observed ones, each with the cores and GPUs of each place and part."""
        self.end = self._polls(START, START + 3 * DAY)
        self.end = self._polls(CLOCKS_CHANGE - DAY - TICK, CLOCKS_CHANGE + DAY)
        ledger.history(list(self._jobs()))

    def _polls(self, when, until):
        while when < until:
            interval = self.chance.choice([300, 900, 3600, 7200, 7200])
            for left in reversed(range(self.chance.randint(1, 6))):
                is_last = not left and (when + 4 * interval > until or self.chance.random() < 0.4)
                held = interval * (1 if is_last else self.chance.choice([1, 1, 1, 2, 3]))
                self._poll(when, interval, held)
                when += held + is_last * (3 * interval + TICK * self.chance.randint(1, 30))
        return when

    def _poll(self, when, interval, held):
        chance, slots, places, parts = self.chance, [], defaultdict(Counter), Counter()
        for site, model in PLACES:
            for part in ("no_job", chance.choice([*SHUT]), *chance.sample([*REASONS, "no_demand"], 2)):
                cpus = chance.randint(1, 4) + 8 * (part == "no_job")
                gpus = chance.randint(2, 3) if model else 0
                ad = slot("s", Cpus=cpus, GPUs=gpus, GLIDEIN_Site=site, GPUs_DeviceName=model)
                slots.append(ad | ({"State": "Claimed"} if part == "no_job" else SHUT.get(part, {})))
                parts.update({(site, model, part, "core"): cpus, (site, model, part, "gpu"): gpus})
                if part in (*REASONS, "no_demand"):
                    for row in [
                        "total#total",
                        f"site#{site or '(none)'}",
                        *[f"gpu_model#{model}"] * bool(model),
                    ]:
                        places[row].update({f"{part}_cpus": cpus, f"{part}_gpus": gpus})
        complete = chance.random() > 0.1
        places = {row: dict(each) for row, each in places.items()}
        self.ledger.poll(when, slots, interval, [idle(0, RequestGPUs=1)], places, complete=complete)
        self.ticks |= {tick: parts.copy() for tick in range(when, when + held, TICK) if complete}

    def _jobs(self):
        """In two lanes for each place, whether the pool is observed or not. Each takes from `no_job`."""
        chance, numbers = self.chance, count()
        for site, model in PLACES * 2:
            end = START - HOUR
            while end < self.end:
                start = end + TICK * chance.randint(0, 60)
                end = start + TICK * chance.choice([1, 5, 40, 400])
                sizes, busy = (
                    {"core": chance.randint(1, 4), "gpu": int(bool(model))},
                    chance.choice([0.25, 1]),
                )
                lost = chance.choice([0, 0, end - start, (end - start) // TICK // 2 * TICK])
                more = {"MachineAttrGLIDEIN_Site0": site, "MachineAttrGPUs_DeviceName0": model}
                more |= {"RequestGPUs": sizes["gpu"], "GPUsAverageUsage": busy}
                more["RemoteUserCpu"] = busy * sizes["core"] * (end - start - lost)
                if lost == end - start:
                    more |= {"JobStatus": 3, "CommittedTime": 0, "CompletionDate": None}
                elif lost:
                    more |= {"NumJobStarts": 2, "JobCurrentStartDate": start + lost}
                    more |= dict.fromkeys(("CommittedTime", "LastRemoteWallClockTime"), end - start - lost)
                yield ran(next(numbers), start, end, sizes["core"], **more)
                for tick in filter(self.ticks.__contains__, range(start, end, TICK)):
                    shares = (
                        {"badput": 1}
                        if tick < start + lost
                        else {"good_work": busy, "reserved_unused": 1 - busy}
                    )
                    for unit, size in sizes.items():
                        for part, share in (shares | {"no_job": -1, "job": 1}).items():
                            self.ticks[tick][site, model, part, unit] += size * share

    def truth(self, by, since, until, zone):
        """The hours of each row, and under `()` those of all."""
        found, seen = defaultdict(Counter), 0
        for tick, parts in self.ticks.items():
            if (hours := (min(tick + TICK, until) - max(tick, since)) / HOUR) > 0:
                seen += hours
                labels = {"pool": "p"} | labels_of(tick, zone)
                for (site, model, part, unit), size in parts.items():
                    labels["site"], labels["gpu_model"] = site, model
                    found[tuple(map(labels.get, by))][f"{part}_{unit}_hours"] += size * hours
        found[()] = sum(found.values(), Counter())
        return found, seen


def labels_of(tick, zone):
    time = datetime.fromtimestamp(tick, ZoneInfo(zone))
    monday = time.date() - timedelta(days=time.weekday())
    hour = time.replace(minute=0).isoformat(timespec="minutes")
    return {"hour": hour, "day": f"{time:%Y-%m-%d}", "week": str(monday), "month": f"{time:%Y-%m}"}


def check(result, by, truth, seen, asked_hours):
    rows = {tuple(row[name] for name in by): row for row in result.rows}
    assert len(rows) == len(result.rows)
    assert truth.keys() - {()} <= rows.keys()
    for place, row in (rows | {(): result.totals}).items():
        for unit in ("core", "gpu"):
            expected = Counter(truth.get(place, {}))
            for whole, parts in SPLITS.items():
                names = [f"{part}_{unit}_hours" for part in parts]
                assert row[f"{whole}_{unit}_hours"] == pytest.approx(sum(map(row.get, names)), abs=1e-5)
                expected[f"{whole}_{unit}_hours"] = sum(expected[name] for name in names)
            wrong = {
                name: (each, expected[name])
                for name, each in row.items()
                if name.endswith(f"_{unit}_hours") and abs(each - expected[name]) > 1e-3
            }
            assert not wrong, (by, place)
    assert result.totals["observed_hours"] == pytest.approx(seen, abs=1e-5)
    assert result.totals["unobserved_hours"] == pytest.approx(asked_hours - seen, abs=1e-5)


@pytest.mark.parametrize(
    ("server", "seed", "zone", "own_zone"),
    [
        ("sqlite", 1, "America/Chicago", "UTC"),
        ("sqlite", 2, "Asia/Kolkata", "UTC"),
        ("sqlite", 3, "Asia/Kathmandu", "Asia/Kathmandu"),
        ("search", 4, "America/Chicago", "Asia/Kolkata"),
        ("search", 5, "Asia/Kathmandu", "Asia/Kathmandu"),
        ("opensearch", 6, "Asia/Kolkata", "Asia/Kolkata"),
    ],
)
def test_every_hour_is_where_it_belongs_however_much_is_rolled_up(
    make_ledger, monkeypatch, server, seed, zone, own_zone
):
    monkeypatch.setattr(polls, "POLLS_AT_ONCE", 60)
    monkeypatch.setattr(rollups, "GAPS_AT_ONCE", 5)
    monkeypatch.setattr(rollups, "WORK_SECONDS", 3600)
    ledger = make_ledger(server, timezone=own_zone)
    drawn = Drawn(seed, ledger)
    chance, questions = drawn.chance, []
    for by in [("pool",), ("site", "day"), ("gpu_model", "month"), ("hour",), ("week", "pool")]:
        since = START + chance.randrange(-HOUR, DAY)
        until = CLOCKS_CHANGE + chance.randrange(HOUR, 2 * DAY)
        questions.append((by, since, until, *drawn.truth(by, since, until, zone)))
    for rolled_until in (None, START + 2 * DAY + chance.randrange(DAY), ledger.now):
        if rolled_until:
            ledger.roll_up(rolled_until)
        if rolled_until == ledger.now:
            ledger.store.seal()
        for by, since, until, truth, seen in questions:
            result = ledger.ask(*by, since=since, until=until, zone=zone)
            check(result, by, truth, seen, (until - since) / HOUR)
            assert not result.totals["complete"]
