"""What all summary rows share."""

from collections.abc import Mapping

from condorbus.common.ads.values import Ad

TOTAL = ("total", "total")


def share(part: float, whole: float) -> float | None:
    return part / whole if whole > 1e-9 else None


def rows_of(figures: Mapping[tuple[str, str], Ad], dimensions: tuple[str, ...]) -> list[Ad]:
    """Flat rows: the total first, then by dimension and key. A figure of None is left out."""
    order = ("total", *dimensions)
    return [
        {"by": by, "key": key}
        | {name: _tidy(value) for name, value in figures[by, key].items() if value is not None}
        for by, key in sorted(figures, key=lambda place: (order.index(place[0]), place[1]))
    ]


def _tidy(value: object) -> object:
    """Sums of floats depend on their order in the last digits, and both stores must give the same."""
    if not isinstance(value, float):
        return value
    return int(value) if value.is_integer() else round(value, 6)
