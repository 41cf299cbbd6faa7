"""Writes HTCondor's commands for some jobs, so that they can be pasted into a shell."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from condorbus.common.ads.values import Ad, number, text
from condorbus.common.errors import UnavailableError
from condorbus.consumers.engine.dataset import Dataset

MAX_IDS = 10


class Commands:
    def __init__(self, data: Dataset) -> None:
        self._data = data

    def of(self, tool: str, jobs: Sequence[Ad], alike: Sequence[str], also: str = "") -> str:
        """For jobs of one schedd: by their ids, or else by their clusters and the numbers that they have `alike`."""
        schedd, numbered = text(jobs[0], "ScheddName"), [job for job in jobs if "job_id" in job]
        words = [tool, *(["-name", schedd] if schedd and self._has_several_schedds else [])]
        if len(numbered) <= MAX_IDS:
            return shlex.join([*words, *([job["job_id"] for job in numbered] or ["JOB"])])
        clusters = ",".join(map(str, sorted({job["ClusterId"] for job in numbered})))
        tests = [f"member(ClusterId, {{{clusters}}})" if "," in clusters else f"ClusterId == {clusters}"]
        for name in ("JobStatus", *alike):
            if len(values := {number(job, name) for job in jobs}) == 1 and None not in values:
                tests.append(f"{name} == {values.pop()}")
        return shlex.join([*words, "-constraint", " && ".join(filter(None, [*tests, also]))])

    @cached_property
    def _has_several_schedds(self) -> bool:
        with suppress(UnavailableError):
            found = (self._data.read(pool, "schedd", ["Name"]) for pool in self._data.ads.pools)
            return len({text(ad, "Name") for each in found for ad in each.ads}) > 1
        return True
