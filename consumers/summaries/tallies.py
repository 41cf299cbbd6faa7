"""The summaries of live ads, by the kind of ad that each adds up."""

from collections.abc import Iterable
from typing import Protocol

from condorbus.common.ads.derived import Groups
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad

from . import jobs, schedds, slots

SUMMARISED = {"slot": slots.NEEDS, "schedd": schedds.NEEDS, "job": KINDS["job"].lean}
"""With the attributes that each needs."""


class Tally(Protocol):
    """Takes ads one at a time, so that no pool has to fit in memory."""

    def add(self, ad: Ad) -> None: ...

    def rows(self) -> list[Ad]: ...


def new_tally(kind: str, observed_at: float, groups: Groups, schedd: str, factories: Iterable[Ad]) -> Tally:
    if kind == "job":
        return jobs.JobTally(observed_at, schedd, groups, factories)
    return slots.SlotTally(groups) if kind == "slot" else schedds.ScheddTally()


def add_all(tally: Tally, ads: Iterable[Ad]) -> Tally:
    for ad in ads:
        tally.add(ad)
    return tally


def summarise(
    kind: str,
    ads: Iterable[Ad],
    observed_at: float = 0,
    groups: Groups | None = None,
    factories: Iterable[Ad] = (),
) -> list[Ad]:
    return add_all(new_tally(kind, observed_at, groups or Groups(), "", factories), ads).rows()
