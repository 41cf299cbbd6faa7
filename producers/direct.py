"""Ads straight from pools or from saved files, for commands that need no bus and no store."""

import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from condorbus.common.ads.jobs import schedd_name
from condorbus.common.ads.kinds import KINDS, daemon_key
from condorbus.common.ads.source import PoolAds
from condorbus.common.ads.values import Ad, text
from condorbus.common.classad import matching
from condorbus.common.config.settings import Config, Reading
from condorbus.common.errors import CondorbusError, RejectedError, UnavailableError, UsageError

from .adfiles import Entry, Problem, read_ads
from .convert.converter import Converter
from .convert.identify import kind_of
from .htcondor.interface import Place
from .htcondor.workers import Workers
from .importer import saved_job_items
from .memory.state import NoMemory
from .sources.collector.failover import Collectors
from .sources.queue import read_queue
from .sources.roster import is_wanted

LOCATION = ("Name", "Machine", "MyAddress", "CondorVersion")


def place_of(ad: Ad) -> Place:
    return Place(text(ad, "Name") or "", text(ad, "MyAddress") or "", text(ad, "CondorVersion") or "")


class LivePools:
    """Asks only for the attributes that are wanted, and writes nothing to disk."""

    origin = "pool"

    def __init__(self, config: Config, workers: Workers) -> None:
        self.pools = list(config.pools)
        self.config = config
        self.workers = workers
        self._collectors = {pool: Collectors(config, pool, workers, NoMemory()) for pool in config.pools}

    def read(self, pool: str, kind: str, attributes: Sequence[str] = (), constraint: str = "") -> PoolAds:
        collectors, reading = self._collectors[pool], self._reading(pool, kind, attributes, constraint)
        if not collectors.hosts:
            raise UnavailableError("it has no collector")
        found = PoolAds(pool=pool, kind=kind, ads=[], observed_at=time.time(), collector=collectors.hosts[0])
        if kind == "job":
            self._read_queues(found, reading)
        else:
            answer = collectors.snapshot(reading)
            found.ads = [msgspec.json.decode(item.body) for _, item in sorted(answer.items.items())]
            found.doubt = answer.doubt
        return found

    def trouble_of_collector(self, pool: str, host: str) -> str:
        """Why it does not answer, or nothing."""
        try:
            self._collectors[pool].probe(host, self._reading(pool, "collector", ("Name",), ""))
        except UnavailableError as error:
            return str(error)
        return ""

    def trouble_of_schedd(self, pool: str, schedd: Ad) -> str:
        reading = self._reading(pool, "job", ("ClusterId",), "false")
        try:
            self.jobs(
                pool,
                place_of(schedd),
                msgspec.structs.replace(reading, timeout=self._timeout(pool)),
                expected=0,
            )
        except UnavailableError as error:
            return str(error)
        return ""

    def jobs(self, pool: str, schedd: Place, reading: Reading, expected: int | None = None) -> list[Ad]:
        parameters = self.config.parameters(self.config.pools[pool])
        arguments = (schedd, reading, self.config.secrets, expected)
        pages = self.workers.stream(parameters, reading.timeout, read_queue, *arguments)
        return [msgspec.json.decode(item.body) for page in pages for item in page.items]

    def _timeout(self, pool: str) -> float:
        return self.config.reading(self.config.pools[pool], KINDS["schedd"]).timeout

    def _reading(self, pool: str, kind: str, attributes: Sequence[str], constraint: str) -> Reading:
        reading = self.config.reading(self.config.pools[pool], KINDS[kind])
        names = (name.removesuffix("_EXPR") for name in (*reading.kind.key, *attributes))
        return msgspec.structs.replace(
            reading,
            constraint=" && ".join(f"({each})" for each in (reading.constraint, constraint) if each),
            projection=tuple(dict.fromkeys(names)) if attributes else (),
            lean=False,
        )

    def _read_queues(self, found: PoolAds, reading: Reading) -> None:
        settings = self.config.pools[found.pool]
        listed = self.read(found.pool, "schedd", LOCATION, settings.schedd_constraint)
        places = [place for place in map(place_of, listed.ads) if is_wanted(settings, "schedd", place.name)]
        doubts = [listed.doubt] if listed.doubt else []
        with ThreadPoolExecutor(self.config.workers) as threads:
            answers = [threads.submit(self.jobs, found.pool, place, reading) for place in places]
        for place, answer in zip(places, answers, strict=True):
            try:
                found.ads += answer.result()
            except UnavailableError as error:
                found.missing.append(place.name)
                doubts.append(f"schedd {place.name}: {error}")
        found.doubt = "; ".join(doubts)


class SavedAds:
    """Files, read as `import` reads them. `problems` says which ads could not be."""

    origin = "file"

    def __init__(self, config: Config, files: Sequence[str], pool: str) -> None:
        self.pools = [pool]
        self.problems: list[str] = []
        self._converters = {kind.family: Converter(kind.family, config.secrets) for kind in KINDS.values()}
        self._bodies: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        for name in files:
            try:
                with Path("/dev/stdin" if name == "-" else name).open("rb") as file:
                    for entry in read_ads(file):
                        if problem := entry if isinstance(entry, Problem) else self._keep(entry):
                            self.problems.append(f"{name}:{problem.line}: {problem.reason}")
            except OSError as error:
                raise UsageError(f"cannot read {name}: {error.strerror}") from error
        if self.problems and not self._bodies:
            raise CondorbusError(self.problems[0])

    def read(self, pool: str, kind: str, attributes: Sequence[str] = (), constraint: str = "") -> PoolAds:
        ads = (msgspec.json.decode(body) for _, body in sorted(self._bodies[kind].items()))
        names = (*KINDS[kind].key, *attributes) if attributes else ()
        return PoolAds(
            pool=pool,
            kind=kind,
            ads=[
                matching.narrowed(ad, names) for ad in ads if not constraint or matching.holds(constraint, ad)
            ],
            observed_at=time.time(),
            doubt=f"{len(self.problems)} ads could not be read" if self.problems else "",
        )

    def _keep(self, entry: Entry) -> Problem | None:
        try:
            if not entry.raw or (kind := entry.kind or kind_of(entry.raw, entry.banner)) is None:
                return None
            converter = self._converters[kind.family]
            ad = converter.convert_saved(entry.raw, entry.document)
            if kind.family == "job":
                items = saved_job_items(kind, ad, schedd_name(ad) or entry.schedd, converter)
                self._bodies[kind.name].update((item.key, item.body) for item in items)
            else:
                # A report can count a slot that has no name.
                bodies = self._bodies[kind.name]
                bodies[daemon_key(kind, ad) or f"#{len(bodies):09}"] = converter.encode(ad)
        except RejectedError as error:
            return Problem(entry.line, f"the ad cannot be used: {error}")
        return None
