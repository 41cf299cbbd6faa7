"""What all summary rows share."""

import math
import re
from collections.abc import Iterable, Mapping

from condorbus.common.ads.derived import NONE
from condorbus.common.ads.values import Ad

TOTAL = "total#total"
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
Sums = dict[str, dict[str, float]]
"""Each row's figures. A row goes by `BY#KEY`."""


def rows_for(keys: Mapping[str, str | None]) -> list[str]:
    """The rows that an ad counts in, given its key in each dimension."""
    return [TOTAL, *(f"{by}#{key or NONE}" for by, key in keys.items())]


def add_up(sums: Sums, rows: Iterable[str], figures: Mapping[str, float]) -> None:
    for row in rows:
        own = sums.setdefault(row, {})
        for name, value in figures.items():
            own[name] = own.get(name, 0) + value


def share(part: float, whole: float) -> float | None:
    return part / whole if whole > 1e-9 else None


def change(now: float | None, before: float | None) -> object:
    """As a share of what was before."""
    return None if now is None or not before else tidy(share(now - before, before))


def rows_of(figures: Mapping[str, Ad], dimensions: tuple[str, ...]) -> list[Ad]:
    """Flat rows: the total first, then by dimension and key. A figure of None is left out."""
    rows: list[Ad] = [
        dict(zip(("by", "key"), row.split("#", 1), strict=True))
        | {name: tidy(value) for name, value in own.items() if value is not None}
        for row, own in figures.items()
    ]
    return in_order(rows, dimensions)


def in_order(rows: Iterable[Ad], dimensions: tuple[str, ...]) -> list[Ad]:
    """Keys that are numbers, such as the codes of holds, sort as numbers and before the others."""
    order = {by: at for at, by in enumerate(("total", *dimensions))}

    def place(row: Ad) -> tuple[int, str, float, str]:
        number = float(row["key"]) if _NUMBER.fullmatch(row["key"]) else math.inf
        return order.get(row["by"], len(order)), row["by"], number, row["key"]

    return sorted(rows, key=place)


def tidy(value: object) -> object:
    """Sums of floats depend on their order in the last digits, and both stores must give the same."""
    if not isinstance(value, float):
        return value
    return int(value) if value.is_integer() else round(value, 6)


def uncounted(kind: str) -> str:
    """The end of a sentence on jobs that lack some figures."""
    command = f"condorbus query {kind} --where 'Uncounted!=undefined' --columns key,Uncounted"
    return f"are not counted in full; see `{command}`"
