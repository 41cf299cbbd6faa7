"""Gathers the runs and the slots of each machine, for the ranking of nodes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from condorbus.common.ads.values import Ad, date, flag, text
from condorbus.common.system import clock
from condorbus.common.units import brief
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.selection import within
from condorbus.consumers.store import Condition
from condorbus.consumers.store.conditions import Not

from . import ranking

USUAL_SINCE = "7d"
DRAINING_SECONDS = 86400
_SLOT_NEEDS = (
    "Machine",
    "Name",
    "State",
    "Draining",
    "SlotBrokenReason",
    "LastDrainStartTime",
    "EnteredCurrentState",
    "LastHeardFrom",
)


def node_rows(dataset: Dataset, since: float, until: float, where: Sequence[str] = ()) -> list[Ad]:
    """The worst first. A machine whose slots are in trouble has a row even if nothing ran there."""
    runs: defaultdict[str, list[ranking.Run]] = defaultdict(list)
    seen: set[tuple[str, object]] = set()
    tests = [*within((), since, until), Not(Condition("CountsAs", "in", ("local", "routed", "data")))]
    # The last run of a finished job serves where its schedd keeps no epochs.
    for kind in ("epoch", "history"):
        for ad in dataset.select(kind, tests, where).documents(ranking.NEEDS):
            start = (text(ad, "GlobalJobId") or "", ad.get("JobCurrentStartDate"))
            if start not in seen and (machine := text(ad, "StartdName")) and (run := ranking.run_of(ad)):
                runs[machine].append(run)
            if kind == "epoch":
                seen.add(start)
    troubles = dict(_troubles(dataset))
    rows = ranking.rank({machine: [] for machine in troubles} | runs)
    return [row | {"slot_trouble": troubles.get(row["machine"])} for row in rows]


def _troubles(dataset: Dataset) -> Iterator[tuple[str, str]]:
    for slot in dataset.select("slot").documents(_SLOT_NEEDS):
        machine, now = text(slot, "Machine", "Name") or "", date(slot, "LastHeardFrom") or clock.now()
        is_drained = text(slot, "State") == "Drained"
        began = date(slot, "LastDrainStartTime") or (
            date(slot, "EnteredCurrentState") if is_drained else None
        )
        if "SlotBrokenReason" in slot:
            yield machine, f"broken: {slot['SlotBrokenReason']}"
        elif (is_drained or flag(slot, "Draining")) and began and now - began > DRAINING_SECONDS:
            yield machine, f"draining for {brief(now - began)}"
