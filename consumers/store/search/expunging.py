"""Has a search server take deleted and replaced documents off its disks."""

import time
from typing import Any

from condorbus.common.errors import UnavailableError

from .transport import Transport

LEASE_SECONDS = 120
MERGE_SECONDS = 12 * 3600


def expunge(transport: Transport, path: str) -> None:
    """Of the indices at this path. Until a flush, their translogs have the text too."""
    transport.request("POST", f"{path}/_refresh")
    transport.request("POST", f"{path}/_flush")
    shards = _shards(transport, path)
    ends = {name: each for name, each in shards.items() if any(shard["docs"]["deleted"] for shard in each)}
    # A merge keeps what a replica could still ask for. The server lets go of that every 30 s.
    deadline = time.monotonic() + LEASE_SECONDS
    while held := [name for name in ends if _is_leased(shards.get(name, []), ends[name])]:
        if time.monotonic() > deadline:
            raise UnavailableError(
                f"{transport.name} keeps deleted documents of {held[0]} for a replica that is down"
            )
        time.sleep(1)
        shards = _shards(transport, path)
    for name in ends:
        # By default it passes over a segment in which under 10% are deleted.
        transport.request("PUT", f"/{name}/_settings", {"index.merge.policy.expunge_deletes_allowed": 0})
        for step in (
            "_flush?force=true",
            "_forcemerge?only_expunge_deletes=true",
            "_refresh",
            "_flush?force=true",
        ):
            transport.request("POST", f"/{name}/{step}", timeout=MERGE_SECONDS)


def _shards(transport: Transport, path: str) -> dict[str, list[Any]]:
    """By index, every copy of every shard."""
    indices = transport.request("GET", f"{path}/_stats/docs?level=shards").body.get("indices", {})
    return {
        name: [copy | {"number": number} for number, copies in each["shards"].items() for copy in copies]
        for name, each in indices.items()
    }


def _is_leased(now: list[Any], before: list[Any]) -> bool:
    last = {shard["number"]: shard["seq_no"]["max_seq_no"] for shard in before}
    return any(
        lease["retaining_seq_no"] <= last.get(shard["number"], -1)
        for shard in now
        for lease in shard["retention_leases"]["leases"]
    )
