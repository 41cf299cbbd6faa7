"""The rules of the host map: which collectors each schedd's machine reports to, kept for good."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec

from condorbus.common.ads.values import Ad, text
from condorbus.common.config import addresses
from condorbus.common.config.settings import HostMap

NEEDS = ("Name", "Machine", "CollectorHost")


class Schedd(msgspec.Struct):
    name: str
    collector_host: str = ""
    """The last one that it advertised."""
    heard_at: float = 0
    listed_by: list[str] = []


class Entry(msgspec.Struct):
    """One machine. `resolve` works out the fields from `hosts` to `home_pool` from the others."""

    machine: str
    hosts: list[str] = []
    source: str = "remembered"
    names: list[str] = []
    listed_by: list[str] = []
    home_pool: str | None = None
    pools: list[str] = []
    """Every pool that has listed it, in order of first sight."""
    first_seen: int | None = None
    last_seen: int | None = None
    schedds: list[Schedd] = []
    pinned: list[str] = []
    default: list[str] = []
    imported: list[str] | None = None
    """What a map file said, word for word. It serves where nothing was ever advertised."""

    @property
    def is_hearsay(self) -> bool:
        return self.source == "remembered" and not any(schedd.collector_host for schedd in self.schedds)


def observe(entries: dict[str, Entry], pool: str, ads: Iterable[Ad], observed_at: float) -> None:
    """Note the schedds that a pool lists. Entries go by lower-case machine name."""
    for ad in ads:
        name = text(ad, "Name", "Machine") or ""
        if not (machine := text(ad, "Machine") or name.rpartition("@")[2]):
            continue
        entry = entries.setdefault(machine.lower(), Entry(machine))
        schedd = next((schedd for schedd in entry.schedds if schedd.name == name), None)
        if schedd is None:
            entry.schedds.append(schedd := Schedd(name))
        advertised = text(ad, "CollectorHost") or ""
        if addresses.collector_hosts(advertised) and observed_at >= schedd.heard_at:
            schedd.collector_host, schedd.heard_at = advertised, observed_at
        schedd.listed_by = sorted({*schedd.listed_by, pool})
        entry.pools = list(dict.fromkeys([*entry.pools, pool]))
        entry.first_seen = min(entry.first_seen or int(observed_at), int(observed_at))
        entry.last_seen = max(entry.last_seen or 0, int(observed_at))


def unlist(entries: dict[str, Entry], pool: str, present: Collection[str]) -> None:
    """After a complete snapshot: the pool no longer lists the others. What they advertised is kept."""
    for entry in entries.values():
        for schedd in entry.schedds:
            if pool in schedd.listed_by and schedd.name not in present:
                schedd.listed_by = [name for name in schedd.listed_by if name != pool]


def remember(entries: dict[str, Entry], hosts: Mapping[str, Collection[str]]) -> None:
    """Add the entries of a map file."""
    for machine, each in hosts.items():
        entry = entries.setdefault(machine.lower(), Entry(machine))
        entry.imported = sorted({*(entry.imported or ()), *each})


def configure(entries: dict[str, Entry], config: HostMap) -> None:
    """Add the config's entries, each under a machine's or a schedd's name."""
    for field, table in (("pinned", config.pinned), ("default", config.defaults)):
        for name, hosts in table.items():
            entry = find(entries, name) or entries.setdefault(name.lower(), Entry(name))
            setattr(entry, field, addresses.collector_hosts(" ".join(hosts)))


def find(entries: Mapping[str, Entry], name: str) -> Entry | None:
    """By machine, else by a schedd's name, in any letter case."""
    wanted = name.lower()
    named = (entry for entry in entries.values() if any(s.name.lower() == wanted for s in entry.schedds))
    return entries.get(wanted) or next(named, None)


def resolve(entry: Entry, pools: Mapping[str, Sequence[str]]) -> None:
    """Precedence: pinned, advertised now, default, remembered. `pools` gives each pool's collectors."""
    advertised = " ".join(schedd.collector_host for schedd in entry.schedds)
    known = addresses.collector_hosts(advertised)
    listed = any(schedd.listed_by and schedd.collector_host for schedd in entry.schedds)
    choices = {"pinned": entry.pinned, "advertised": known if listed else [], "default": entry.default}
    entry.source = next((source for source, hosts in choices.items() if hosts), "remembered")
    entry.hosts = choices.get(entry.source, known or entry.imported or [])
    entry.names = sorted(schedd.name for schedd in entry.schedds)
    entry.listed_by = sorted({pool for schedd in entry.schedds for pool in schedd.listed_by})
    candidates = {pool: pools.get(pool, ()) for pool in (*entry.pools, *pools)}
    entry.home_pool = addresses.home_pool(advertised, candidates, entry.listed_by or entry.pools)
