"""The rows of the `summary` and `hostmap` streams, for subscribers: `msgspec.convert(row, HostRow)`."""

import msgspec


class SummaryRow(msgspec.Struct):
    """What every row of a summary has. Its other members are its figures."""

    pool: str
    kind: str
    by: str
    """A dimension, or `total`."""
    key: str
    """The dimension's value."""
    complete: bool
    observed_at: float


class HostRow(msgspec.Struct):
    """A schedd's machine, and the collectors that it reports to."""

    machine: str
    hosts: list[str]
    source: str
    """Where `hosts` comes from: `pinned`, `advertised`, `default` or `remembered`."""
    names: list[str]
    """Of the machine's schedds."""
    pools: list[str]
    """Those that ever listed it."""
    listed_by: list[str]
    """Those that list it now."""
    home_pool: str | None
    first_seen: int | None
    last_seen: int | None
