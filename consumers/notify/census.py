"""Remembers a pool's daemons and machines, and says which came, went, restarted or changed."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from condorbus.common.ads.values import Ad, date, number
from condorbus.common.messages.findings import Happening
from condorbus.consumers.store import Put, indices, latest

from .watch import Watch

KIND = "census"
DAEMONS = ("schedd", "negotiator", "collector")
MAX_NAMES = 5
RETIRED_SECONDS = 7 * 86400
"""A daemon that stays away for so long is taken to be retired."""
LOST_SECONDS = 86400
"""The same, for a machine."""
_OF_A_DAEMON = ("CondorVersion", "DaemonStartTime", "StatsLastUpdateTime", "StatsLifetime")


class Member(msgspec.Struct, array_like=True):
    """A daemon or a machine."""

    version: str = ""
    started_at: float = 0
    is_glidein: bool = False
    is_draining: bool = False
    may_go: bool = False
    """Its going would be no loss."""
    came_at: float = 0
    went_at: float = 0


Census = dict[str, Member]
"""By name. One that went stays in it for a while, unless it is a glidein that may go."""


class _Change(NamedTuple):
    what: Any
    of: Any
    detail: str = ""


def stored_census(watch: Watch, of: str) -> Census | None:
    return latest.get(watch.store, KIND, watch.pool, of, Census)


def count_daemons(watch: Watch) -> Iterator[Put | Happening]:
    for kind in (each for each in DAEMONS if _can_count(watch, each, each)):
        found = {
            name: Member(_version(ad.get("CondorVersion")), _started_at(ad), may_go=name in watch.guests)
            for name, ad in watch.daemons(kind, *_OF_A_DAEMON).items()
        }
        yield from _compare(watch, kind, found, RETIRED_SECONDS)


def count_machines(watch: Watch) -> Iterator[Put | Happening]:
    """A glidein may go once it is idle or past its time. Any machine may go once it is drained."""
    if not _can_count(watch, "slot", "machine"):
        return
    found, by = Census(), "Machine State Draining site GlideinResource CondorVersion"
    rows = watch.groups("slot", (), by, "max(DaemonStartTime) max(GLIDEIN_ToRetire)")
    for name, state, draining, site, resource, version, started, retires in rows:
        member = found.setdefault(str(name), Member(may_go=True))
        member.version, member.started_at = (
            max(member.version, _version(version)),
            max(member.started_at, started or 0),
        )
        member.is_glidein |= bool(site or resource or retires)
        member.is_draining |= state == "Drained" or draining in (True, b"true")
        is_needed = not member.is_glidein or (state == "Claimed" and (retires or watch.now) >= watch.now)
        member.may_go = member.is_draining or (member.may_go and not is_needed)
    yield from _compare(watch, "machine", found, LOST_SECONDS)


def _can_count(watch: Watch, kind: str, of: str) -> bool:
    """A poll that is incomplete will do, since it deletes no ad."""
    is_current = watch.is_current(kind, if_incomplete=True)
    if is_current and not watch.store.get(indices.STATE, [indices.document_id(KIND, watch.pool, of)]):
        # A search server can show the first poll before its ads, which would then seem to have just come.
        watch.store.refresh(indices.current(kind))
    return is_current


def _compare(watch: Watch, of: str, found: Census, kept_for: float) -> Iterator[Put | Happening]:
    """The first census has nothing to be compared with."""
    before, changes = stored_census(watch, of), defaultdict[_Change, list[tuple[float, str]]](list)
    # Collectors need not list each other, so which are seen depends on which was asked.
    untold = ("came", "went") if of == "collector" and watch.collectors else ()
    for name in sorted(found.keys() | before.keys()) if before is not None else ():
        old, new, now = (before or {}).get(name), found.get(name), watch.now
        for change, when in _changes(old, new, now):
            if change.what not in untold:
                changes[change._replace(of="glidein" if change.of else of)].append((when, name))
        if new:
            new.came_at = old.came_at if old and not old.went_at else now
        elif old and not (old.may_go and old.is_glidein) and now - (old.went_at or now) < 2 * kept_for:
            found[name] = msgspec.structs.replace(old, went_at=old.went_at or now)
    for change, own in changes.items():
        for some in [own] if of == "machine" else ([each] for each in own):
            names = [name for _, name in some[:MAX_NAMES]]
            yield Happening(time=min(some)[0], count=len(some), names=names, **change._asdict())
    if found != before:
        yield latest.put(KIND, watch.pool, of, watch.now, found)


def _changes(old: Member | None, new: Member | None, now: float) -> Iterator[tuple[_Change, float]]:
    """Each with its time, and with `of` true for a glidein. Those come and go on one machine, and never restart."""
    was_here = old and not old.went_at
    if (either := new or old) and bool(new) != bool(was_here):
        yield _Change("came" if new else "went", either.is_glidein), now
    if not (old and new):
        return
    if new.is_draining > old.is_draining:
        yield _Change("drained", new.is_glidein), now
    if not new.is_glidein and old.version and new.version not in ("", old.version):
        yield _Change("version", False, f"{new.version}, from {old.version}"), min(now, new.started_at or now)
    elif not new.is_glidein and was_here and 0 < old.started_at < new.started_at - 1:
        yield _Change("restarted", False), min(now, new.started_at)


def _started_at(daemon: Ad) -> float:
    """A collector's own ad may have only the age of its statistics."""
    updated, age = date(daemon, "StatsLastUpdateTime"), number(daemon, "StatsLifetime")
    return date(daemon, "DaemonStartTime") or (updated - age if updated and age is not None else 0)


def _version(text: object) -> str:
    found = re.search(r"\d+\.\d+\.\d+", str(text))
    return found[0] if found else ""
