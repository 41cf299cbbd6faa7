"""How a collector's ads are cut into pages, against a real collector."""

import pytest

from condorbus.common.ads.kinds import KINDS
from condorbus.common.config.settings import Config, Pool, Secrets
from condorbus.producers.sources import collector
from tests.support import slot


@pytest.mark.parametrize(
    ("count", "name", "pages"),
    [
        (0, "", 1),
        (800, "slot{}@a.example", 1),
        (3700, "Slot{}@a.example", 4),
        (3700, "slot {}@a.example", 1),
    ],
    ids=["empty", "small", "large", "no name that can be a bound"],
)
def test_pages_are_of_about_one_size_and_hold_each_ad_once(condor, monkeypatch, count, name, pages):
    monkeypatch.setattr(collector, "LEAN_PAGE", 1000)
    pool, reading = condor(), Config().reading(Pool(), KINDS["slot"])
    names = list(map(name.format, range(count)))
    pool.advertise(*map(slot, names))
    ranges = list(collector.read_ranges(pool.address, reading))
    read = [next(collector.read_range(pool.address, reading, Secrets(), each)) for each in ranges]
    assert sorted(item.key for page in read for item in page.items) == sorted(names)
    assert [len(page.items) for page in read] == pytest.approx([count / pages] * pages, rel=0.25)
