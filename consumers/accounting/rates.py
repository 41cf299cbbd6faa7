"""What hours cost, by the `[rates]` of the config."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from datetime import tzinfo
from fnmatch import fnmatchcase

from msgspec.structs import asdict

from condorbus.common.ads.values import Ad
from condorbus.common.config import settings
from condorbus.common.units import parse_time

_PRICED = {"core_hour": "core_hours", "gpu_hour": "gpu_hours", "memory_gb_hour": "memory_gb_hours"}


class Rates:
    def __init__(self, given: settings.Rates, zone: tzinfo) -> None:
        later = {parse_time(day, zone=zone): prices for day, prices in given.since.items()}
        self.dates = sorted(later)
        self._prices: list[tuple[dict[str, float], dict[str, float]]] = []
        plain, by_model = dict[str, float](), dict[str, float]()
        for each in (given, *map(later.__getitem__, self.dates)):
            plain = plain | {_PRICED[n]: p for n, p in asdict(each).items() if n in _PRICED and p is not None}
            by_model = by_model | {model.lower(): price for model, price in each.gpu_models.items()}
            self._prices.append((plain, by_model))
        self.go_by_model, self.have_memory = bool(by_model), "memory_gb_hours" in plain

    def cost(self, hours: Ad, gpu_model: object, when: float) -> float:
        """Of the patterns that fit a model, the longest counts."""
        prices, by_model = self._prices[bisect_right(self.dates, when)]
        if isinstance(gpu_model, str):
            fitting = (each for each in by_model if fnmatchcase(gpu_model.lower(), each))
            if pattern := max(fitting, key=lambda each: len(each.replace("*", "")), default=""):
                prices = prices | {"gpu_hours": by_model[pattern]}
        return sum(price * (hours.get(name) or 0) for name, price in prices.items())


def to_the_cent(costs: Sequence[float]) -> list[float]:
    """Rounded so that they add up to their rounded sum. The cents left over go to the largest remainders."""
    exact = [round(100 * each, 6) for each in costs]
    cents = list(map(math.floor, exact))
    nearest = sorted(range(len(cents)), key=lambda at: cents[at] - exact[at])
    for at in nearest[: math.floor(round(math.fsum(exact), 4) + 0.5) - sum(cents)]:
        cents[at] += 1
    return [each / 100 for each in cents]
