"""Daemons that answer from the files of a `Simulation`. They know no constraints, and need no bindings."""

from collections.abc import Iterator, Mapping
from itertools import takewhile
from pathlib import Path

import msgspec

from condorbus.common.ads.jobs import schedd_name
from condorbus.common.ads.kinds import Kind
from condorbus.common.classad.raw import RawAd
from condorbus.producers.htcondor.interface import ALL_JOBS, Half, Jobs, Place, Selection, job_number

SIMULATION = "CONDORBUS_SIMULATION"
"""A pool with this HTCondor parameter is simulated, from the files in the directory that it names."""


class SimulatedDaemons:
    is_real = False

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def parameter(self, name: str) -> str:
        return ""

    def ads(self, host: str, kind: Kind, selection: Selection, projection: tuple[str, ...]) -> list[RawAd]:
        def chosen(name: str) -> bool:
            return (
                (selection.names is None or name in selection.names)
                and (selection.from_name is None or name.lower() >= selection.from_name)
                and (selection.before_name is None or name.lower() < selection.before_name)
            )

        found = [_project(ad, projection) for ad in self._all(kind.name) if chosen(ad["Name"])]
        return found[:: selection.one_in]

    def local(self, daemon: str) -> Place | None:
        return None

    def queue(
        self, schedd: Place, constraint: str, jobs: Jobs, projection: tuple[str, ...], limit: int = -1
    ) -> list[RawAd]:
        found = [_project(ad, projection) for ad in _of(schedd, self._all("job")) if _within(ad, jobs)]
        return found[: None if limit < 0 else limit : jobs.one_in]

    def factories(self, schedd: Place, constraint: str, projection: tuple[str, ...]) -> list[RawAd]:
        return []

    def time(self, schedd: Place) -> int:
        return int(self._all("collector")[0]["MyCurrentTime"])

    def epochs(
        self, schedd: Place, since: int, constraint: str, projection: tuple[str, ...], limit: int
    ) -> list[RawAd]:
        return []

    def history(
        self,
        place: Place,
        kind: Kind,
        *,
        until: Mapping[str, object] | None = None,
        jobs: Jobs | Half = ALL_JOBS,
        projection: tuple[str, ...] = (),
        limit: int = -1,
    ) -> Iterator[RawAd]:
        ended = msgspec.json.Decoder().decode_lines((self._directory / f"{kind.name}.jsonl").read_bytes())
        newer = takewhile(lambda ad: not (until and until.items() <= ad.items()), reversed(_of(place, ended)))
        found = [_project(ad, projection) for ad in newer if _within(ad, jobs)]
        return iter(found if limit < 0 else found[:limit])

    def setting(self, place: Place, name: str) -> str:
        return ""

    def _all(self, kind: str) -> list[RawAd]:
        ads = msgspec.json.decode((self._directory / "ads.json").read_bytes(), type=dict[str, list[RawAd]])
        return ads.get(kind, [])


def _project(ad: RawAd, projection: tuple[str, ...]) -> RawAd:
    return {name: value for name, value in ad.items() if not projection or name in projection}


def _of(schedd: Place, jobs: list[RawAd]) -> list[RawAd]:
    return [job for job in jobs if schedd_name(job) == schedd.name]


def _within(job: RawAd, jobs: Jobs | Half) -> bool:
    return jobs.holds(job_number(job["ClusterId"], job["ProcId"]))
