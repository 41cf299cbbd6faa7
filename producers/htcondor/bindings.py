"""The adapter for `htcondor2`. Only workers use it: its calls hold the GIL and may never return."""

import re
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from condorbus.common.ads.kinds import KINDS, Kind
from condorbus.common.ads.values import date
from condorbus.common.classad.language import bindings, to_raw
from condorbus.common.classad.raw import RawAd, unparse
from condorbus.common.config.addresses import parse_address
from condorbus.common.errors import NotKeptError, UnavailableError
from condorbus.common.system import clock
from condorbus.producers.adfiles import Entry, read_ads

from .interface import ALL_JOBS, Half, Jobs, Place, Selection

T = TypeVar("T")
REFUSAL_SECONDS = 5
"""A call that takes longer to fail has met a daemon in trouble, which a second try would only burden."""
_AD_TYPES = {
    "slot": "Startd",
    "startd": "StartDaemon",
    "schedd": "Schedd",
    "collector": "Collector",
    "negotiator": "Negotiator",
    "master": "Master",
    "had": "HAD",
    "submitter": "Submitter",
    "accounting": "Accounting",
    "generic": "Any",
}
_OWN_KINDS = [KINDS[name].my_type for name in _AD_TYPES if name != "generic"]
# Collectors of some versions answer a query for slots with the startd's own ad too, and the reverse.
_FILTERS = {
    "slot": '!(isString(MyType) && MyType == "StartD")',
    "startd": 'MyType == "StartD"',
    "generic": " && ".join(f'MyType != "{name}"' for name in (*_OWN_KINDS, "Slot", "MachinePrivate")),
}
_JOB_NUMBER = f"ClusterId * {1 << 32} + ProcId"
# A name with a backslash or a letter beyond ASCII matches no test for equality at the collector.
_ODD_CHARACTER = "[^-A-Za-z0-9_.@:+ ]"


class CondorDaemons:
    is_real = True

    def __init__(self) -> None:
        self._htcondor = bindings("htcondor2")
        self._failures = (self._htcondor.HTCondorException, OSError, RuntimeError)

    def parameter(self, name: str) -> str:
        return str(self._htcondor.param.get(name) or "")

    def ads(self, host: str, kind: Kind, selection: Selection, projection: tuple[str, ...]) -> list[RawAd]:
        ad_type = getattr(self._htcondor.AdType, _AD_TYPES[kind.name])
        arguments = (ad_type, _constraint(kind, selection), _as_one(projection))
        found = self._read(host, lambda: self._htcondor.Collector(host).query(*arguments))
        return list(_drain(found))

    def local(self, daemon: str) -> Place | None:
        try:
            address, version, *_ = (
                Path(self.parameter(f"{daemon.upper()}_ADDRESS_FILE")).read_text().splitlines()
            )
        except (OSError, ValueError):
            return None
        name = self.parameter("FULL_HOSTNAME")
        with suppress(OSError), Path(self.parameter(f"{daemon.upper()}_DAEMON_AD_FILE")).open("rb") as file:
            name = next(
                (each.raw.get("Name", name) for each in read_ads(file) if isinstance(each, Entry)), name
            )
        return Place(name, address, version)

    def queue(
        self, schedd: Place, constraint: str, jobs: Jobs, projection: tuple[str, ...], limit: int = -1
    ) -> list[RawAd]:
        return self._query(schedd, _all_of(*_job_clauses(jobs), constraint), projection, limit=limit)

    def factories(self, schedd: Place, constraint: str, projection: tuple[str, ...]) -> list[RawAd]:
        chosen = _all_of("ProcId =?= undefined", "JobMaterializeDigestFile =!= undefined", constraint)
        return self._query(schedd, chosen, projection, opts=self._htcondor.QueryOpt.IncludeClusterAd)

    def time(self, schedd: Place) -> int:
        found = self._query(schedd, "false", (), opts=self._htcondor.QueryOpt.SummaryOnly)
        return int(next((date(ad, "ServerTime") for ad in found), None) or clock.now())

    def epochs(
        self, schedd: Place, since: int, constraint: str, projection: tuple[str, ...], limit: int
    ) -> list[RawAd]:
        def ask() -> Any:
            # A schedd that is too old to know of epochs answers with its history, which has no such date.
            stop = bindings("classad2").ExprTree(f"(EpochWriteDate >= {since}) =!= true")
            return self._htcondor.Schedd(_location(schedd)).jobEpochHistory(
                constraint or None, list(projection), limit, stop
            )

        return list(_drain(self._read(schedd.address, ask)))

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
        stop = _all_of(*(f"{name} =?= {unparse(value)}" for name, value in (until or {}).items()))
        arguments = {
            "constraint": _all_of(*_job_clauses(jobs)) or None,
            "projection": list(projection),
            "match": limit,
            "since": bindings("classad2").ExprTree(stop) if stop else None,
        }

        def ask() -> Any:
            if kind.daemon == "startd":
                return self._htcondor.Startd(_location(place)).history(**arguments)
            if kind.name == "history":
                return self._htcondor.Schedd(_location(place)).history(**arguments)
            return self._htcondor.Schedd(_location(place)).jobEpochHistory(**arguments, ad_type="all")

        return _drain(self._read(place.address, ask))

    def setting(self, place: Place, name: str) -> str:
        with suppress(UnavailableError, KeyError):
            return str(self._read(place.address, lambda: self._htcondor.RemoteParam(_location(place))[name]))
        return ""

    def submit(self, schedd: Place, description: Mapping[str, str]) -> int:
        """The one thing that changes a pool, for `canary`. Returns the cluster's number."""
        with self._asking(schedd.address):
            job = self._htcondor.Submit(dict(description))
            return int(self._htcondor.Schedd(_location(schedd)).submit(job).cluster())

    def remove(self, schedd: Place, constraint: str) -> None:
        with self._asking(schedd.address):
            self._htcondor.Schedd(_location(schedd)).act(self._htcondor.JobAction.Remove, constraint)

    def _query(self, schedd: Place, constraint: str, projection: tuple[str, ...], **more: Any) -> list[RawAd]:
        def ask() -> Any:
            return self._htcondor.Schedd(_location(schedd)).query(
                constraint or "true", _as_one(projection), **more
            )

        return list(_drain(self._read(schedd.address, ask)))

    def _read(self, address: str, call: Callable[[], T]) -> T:
        """Only for calls that change nothing, since it may make one twice.

        A daemon that has restarted refuses the security session that HTCondor has cached in this process.
        HTCondor then drops the session and fails, with an error that does not always tell why.
        """
        with self._asking(address):
            began = time.monotonic()
            try:
                return call()
            except self._failures:
                if time.monotonic() - began > REFUSAL_SECONDS:
                    raise
            return call()

    @contextmanager
    def _asking(self, address: str) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            if "undefined in remote configuration" in str(error):
                why = f"{str(error).split()[0]} is not set in its HTCondor config"
                raise NotKeptError(f"it keeps no such history: {why}") from error
            raise UnavailableError(_diagnose(address, error)) from error


def _location(place: Place) -> object:
    if not place.address:
        raise UnavailableError("no collector has given its address")
    attributes = {"MyType": "Scheduler", "Name": place.name, "MyAddress": place.address}
    return bindings("classad2").ClassAd(attributes | {"CondorVersion": place.version})


def _as_one(projection: tuple[str, ...]) -> list[str]:
    """The bindings never free their copy of each string in this list. The daemon splits it either way."""
    return [" ".join(projection)] if projection else []


def _job_clauses(jobs: Jobs | Half) -> Iterator[str]:
    if isinstance(jobs, Half):
        parity = f"((ClusterId + ProcId) % 2 == 1) {'=?=' if jobs.odd else '=!='} true"
        yield " || ".join([parity, *(f"{_JOB_NUMBER} =?= {number}" for number in sorted(jobs.also))])
        return
    for bound, test in ((jobs.low, "=?="), (jobs.high, "=!=")):
        if bound is not None:
            yield f"({_JOB_NUMBER} >= {bound}) {test} true"
    if jobs.only is not None:
        yield _is_among(f"string({_JOB_NUMBER})", jobs.only)
    if jobs.one_in > 1:
        yield f"random({jobs.one_in}) == 0"


def _is_among(text: str, names: Iterable[object]) -> str:
    """A nested ad is a hash table, which costs the daemon a tenth of what member() does."""
    return "[" + ";".join(f"'{name}'=1" for name in names) + f"][{text}] =?= 1"


def _all_of(*clauses: str) -> str:
    return " && ".join(f"({clause})" for clause in clauses if clause)


def _drain(classads: list[object]) -> Iterator[RawAd]:
    """Frees each ClassAd as it goes, since one is several times the size of its raw form."""
    classads.reverse()
    return (to_raw(classads.pop()) for _ in range(len(classads)))


def _diagnose(address: str, error: Exception) -> str:
    """HTCondor says "Failed communication" whatever the cause. A plain connection tells more."""
    try:
        socket.create_connection(parse_address(address), timeout=3).close()
    except (OSError, UnicodeError) as cause:
        return f"cannot connect: {getattr(cause, 'strerror', None) or cause}"
    said = str(error).strip().rstrip(".")
    return (
        f"{said}; the port is open, so check the token and the security settings, and that it does not hang"
    )


def _constraint(kind: Kind, selection: Selection) -> str:
    clauses = [f"random({selection.one_in}) == 0"] if selection.one_in > 1 else []
    if selection.from_name is not None:
        clauses.append(f"Name >= {unparse(selection.from_name)}")
    if selection.before_name is not None:
        clauses.append(f"Name < {unparse(selection.before_name)}")
    if selection.names is not None:
        plain = [name for name in selection.names if not re.search(_ODD_CHARACTER, name)]
        chosen = _is_among("Name", plain)
        if len(plain) < len(selection.names):
            chosen += f' || regexp("{_ODD_CHARACTER}", Name)'
        clauses.append(chosen)
    # What rules out the most ads comes first, which spares the collector the rest.
    return _all_of(*clauses, _FILTERS.get(kind.name, ""), selection.constraint)
