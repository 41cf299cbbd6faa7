"""The slots of some pools, and idle jobs sorted by what they need of them. Each need is matched once."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec

from condorbus.common.ads.values import Ad, amount, date, number, text
from condorbus.common.classad import sandbox
from condorbus.common.classad.budget import SECONDS_A_MATCH, Budget, Budgets
from condorbus.common.classad.matcher import Mask, clauses_in, lowered, mask_of, union
from condorbus.common.classad.matching import Narrower, inputs_of
from condorbus.common.classad.raw import RawAd, expression, names_in, unparse
from condorbus.common.errors import CondorbusError
from condorbus.consumers.documents.jobfields import UNIVERSES
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.reports.slots import offers

from .analysis import DEDICATED, Analyser, Match, Need
from .limits import Negotiators, is_before_24

ON_THE_SCHEDD = ("Scheduler", "Local")
_OF_A_NEED = ("requirements", "requiregpus", "scheduler", *(f"request{n.lower()}" for n in offers.RESOURCES))
_SCHEDD_IN_THE_ID = re.compile(r'\bsplit\(GlobalJobId,"#"\)\[0\]', re.IGNORECASE)
"""Slots of HTCondor 25 ask this of every job. With its whole id, no two jobs would have the same needs."""
_NOT_ADVERTISED = {"arch", "opsys", "disk"}
"""A schedd matches its own jobs with these too, and does not publish them."""


class Wanted(NamedTuple):
    need: Need
    budget: Budget
    schedd: Ad | None
    """What it is matched with, if not the slots."""


def universe_of(job: Ad) -> str:
    return UNIVERSES.get(number(job, "JobUniverse"), "Vanilla")


def pools_of(data: Dataset, job: Ad) -> tuple[str, ...]:
    """Its own first, and the others that list its schedd."""
    entry = data.hosts.get((text(job, "ScheddName") or "").lower()) if data.source is None else None
    return tuple(dict.fromkeys([job["pool"], *(entry.listed_by if entry else ())]))


class Market:
    """The slots are read with what `jobs` mention. Those of `pools` are read even if no job can get them."""

    def __init__(
        self, data: Dataset, jobs: Iterable[Ad], negotiators: Negotiators, pools: Iterable[str]
    ) -> None:
        sandbox.start_soon()
        self._data, narrowed, places = data, Narrower(_OF_A_NEED), dict[object, Ad]()
        is_picky = False
        for job in jobs:
            is_picky |= any(name.lower().startswith("requiregpus") for name in narrowed(job))
            places.setdefault((job["pool"], job.get("ScheddName")), job)
        own = narrowed.wanted if is_picky else narrowed.wanted - {"requiregpus"}
        attributes = [*offers.attributes_for(own), "GLIDEIN_Site", "DedicatedScheduler", "ChildCpus"]
        attributes += ["GPUs_DeviceName", "CUDADeviceName"]
        self.slots: list[Ad] = []
        """Without the dynamic ones, which no job is matched with, and those that are stored only lean."""
        self.others = defaultdict[str, list[Ad]](list)
        """By pool, those that are left out."""
        self.lean, self.doubts, self.reach = dict[str, int](), dict[str, str](), dict[str, Mask]()
        self.heard_at: dict[str, float] = {}
        """The latest time on each collector's clock that its slots show."""
        self.smallest: dict[str, float] = {}
        """The cores of each pool's smallest slot."""
        self.negotiators = negotiators
        for pool in dict.fromkeys(
            [*pools, *(each for job in places.values() for each in pools_of(data, job))]
        ):
            self._read(pool, attributes)
        self._wanted: dict[object, Wanted] = {}
        self._needs: dict[bytes, object] = {}
        self._budgets = Budgets()
        policies = {str(v) for slot in self.slots for name, v in slot.items() if name.endswith("_EXPR")}
        self._is_schedd_asked = any(map(_SCHEDD_IN_THE_ID.search, policies))
        policies.update(
            str(v) for ad in self.schedds.values() for n, v in ad.items() if n.endswith("Universe_EXPR")
        )
        asked = (name for each in policies for name in names_in(_SCHEDD_IN_THE_ID.sub("", each).lower()))
        self._asked_of_jobs = [*_OF_A_NEED, *set(asked)]
        self._narrowed = Narrower(self._asked_of_jobs)

    def _read(self, pool: str, attributes: Sequence[str]) -> None:
        found, first = self._data.parent_slots(pool, attributes), len(self.slots)
        for slot, is_lean in zip(found.ads, found.lean or [False] * len(found.ads), strict=True):
            is_dynamic = offers.is_of_type(slot, "Dynamic")
            (self.others[pool] if is_lean or is_dynamic else self.slots).append(slot)
            self.lean[pool] = self.lean.get(pool, 0) + (is_lean and not is_dynamic)
        self.reach[pool], self.doubts[pool] = (1 << len(self.slots)) - (1 << first), found.doubt
        self.smallest[pool] = min((each for slot in found.ads for each in _weights(slot)), default=0)
        self.heard_at[pool] = max((date(slot, "LastHeardFrom") or 0 for slot in found.ads), default=0)

    @cached_property
    def schedds(self) -> dict[str, Ad]:
        """By their names in lower case."""
        ads = (ad for pool in self.reach for ad in self.negotiators.of_pool(pool).read("schedd", ()).ads)
        return {(text(ad, "Name") or "").lower(): ad for ad in ads}

    def schedd_of(self, job: Ad) -> Ad:
        return self.schedds.get((text(job, "ScheddName") or "").lower(), {})

    def where(self, test: Callable[[Ad], object]) -> Mask:
        return mask_of((at for at, slot in enumerate(self.slots) if test(slot)), len(self.slots))

    def need_of(self, job: Ad) -> object:
        """The same for all jobs that no slot can tell apart. `matches` then has it."""
        part, place = self._narrowed(job), (job["pool"], job.get("ScheddName"), universe_of(job))
        if (key := msgspec.json.encode((part, place))) not in self._needs:
            self._needs[key] = self._noted(job, self._data.as_ad("job", part))
        return self._needs[key]

    def sizes_of(self, need: object) -> dict[str, float]:
        return self._wanted[need].need.sizes

    def matches(self) -> dict[object, Match | CondorbusError]:
        found: dict[object, Match | CondorbusError] = {}
        by_place = defaultdict[int, dict[object, Wanted]](dict)
        for key, wanted in self._wanted.items():
            by_place[id(wanted.schedd)][key] = wanted
        for batch in by_place.values():
            schedd = next(iter(batch.values())).schedd
            analyser = Analyser(
                self.slots if schedd is None else list(map(_as_slot, [schedd] * 2, ON_THE_SCHEDD))
            )
            results = sandbox.run_each(analyser, (each[:2] for each in batch.values()), SECONDS_A_MATCH)
            found.update(zip(batch, results, strict=True))
        return found

    def _noted(self, job: Ad, part: Ad) -> object:
        universe, raw = universe_of(job), inputs_of(lowered(part), self._asked_of_jobs)
        if date(job, "DeferralTime"):
            # Those clauses are not about the slot, and have a reason of their own.
            raw = inputs_of(_without(raw, {"deferraltime"}), self._asked_of_jobs)
        if self._is_schedd_asked:
            raw.setdefault("globaljobid", (text(job, "GlobalJobId") or "").partition("#")[0])
        sizes = {
            name: size
            for name in offers.RESOURCES
            if (size := amount(part, f"Request{name}"))
            and "target" not in part.get(f"Request{name}_EXPR", "").lower()
        }
        reach = union(self.reach.get(pool, 0) for pool in pools_of(self._data, job))
        need, schedd = Need(raw, sizes, reach, (DEDICATED,) * (universe == "Parallel")), None
        if universe in ON_THE_SCHEDD:
            own = _without(raw, _NOT_ADVERTISED)
            need, schedd = Need(own, {}, 1 << ON_THE_SCHEDD.index(universe)), self.schedd_of(job)
        key = unparse(dict(sorted(need.job.items()))), need.reach, need.more, id(schedd)
        self._wanted.setdefault(key, Wanted(need, self._budgets.of(job), schedd))
        return key


def _without(job: RawAd, names: set[str]) -> RawAd:
    """Without the clauses of its `Requirements` that have these names."""
    kept = (f"({each})" for each in clauses_in(job) if names.isdisjoint(names_in(each.lower())))
    return job | {"requirements": expression(" && ".join(kept) or "true")}


def _weights(slot: Ad) -> list[float]:
    """Of the slot and of its dynamic ones, which are taken to be small where it does not list them."""
    own, children = amount(slot, "Cpus") or 0, slot.get("ChildCpus")
    if not isinstance(children, list):
        children = [1] * (own < (amount(slot, "TotalSlotCpus") or 0))
    return [own, *(each for each in children if isinstance(each, int | float))]


def _as_slot(schedd: Ad, universe: str) -> Ad:
    """HTCondor 23 gives such a job one core to match with."""
    sizes = {
        "Memory": schedd.get("DetectedMemory"),
        "Cpus": 1 if is_before_24(schedd) else schedd.get("DetectedCpus"),
    }
    policy = f"Start{universe}Universe"
    has_policy = policy in schedd or f"{policy}_EXPR" in schedd
    return sizes | schedd | {"State": "Unclaimed", "Requirements_EXPR": policy if has_policy else "true"}
