"""What `check` asks of a pool's ads. Each says what is wrong and how to mend it."""

from collections.abc import Callable, Collection, Iterable, Sequence

from condorbus.common.ads.derived import is_overloaded
from condorbus.common.ads.readable import some_of
from condorbus.common.ads.values import Ad, text
from condorbus.common.messages.events import CheckResult

SEVERITY = ("OK", "WARNING", "UNKNOWN", "CRITICAL")
MAX_NAMED = 20


def worst(findings: Iterable[CheckResult]) -> str:
    return max((finding.status for finding in findings), key=SEVERITY.index, default="OK")


def is_called(ad: Ad, name: str) -> bool:
    return name == "*" or name.lower() in _names(ad)


def advertised(ads: Sequence[Ad], daemon: str, name: str) -> CheckResult:
    check = f"daemon {daemon}:{name}" if name else f"daemon {daemon}"
    if any(is_called(ad, name or "*") for ad in ads):
        return CheckResult(check, "OK", "it is advertised")
    others = f"; the pool has {_listed(_name(ad) for ad in ads)}" if ads else ""
    remedy = (
        "start it, and see that its COLLECTOR_HOST names this pool and that the collector lets it advertise"
    )
    return CheckResult(check, "CRITICAL", f"it is not advertised{others}", remedy)


def machines(
    slots: Sequence[Ad], expected: Collection[str], state: str = "", activity: str = ""
) -> CheckResult:
    """A machine is there if one of its slots is, in that state and activity."""
    wanted = {name: value.lower() for name, value in (("State", state), ("Activity", activity)) if value}
    there = [
        ad for ad in slots if all((text(ad, name) or "").lower() == value for name, value in wanted.items())
    ]
    seen, lower = set[str]().union(*map(_names, there)), {name.lower() for name in expected}
    missing = [name for name in expected if name.lower() not in seen]
    # Where a machine's slots are expected by name, its other slots are named one by one.
    known = {text(ad, "Machine") for ad in slots if _names(ad) & lower}
    extra = (ad for ad in there if not _names(ad) & lower)
    unexpected = {
        _name(ad) if text(ad, "Machine") in known else text(ad, "Machine") or _name(ad) for ad in extra
    }
    check = " ".join(filter(None, ("machines", "/".join(filter(None, (state, activity))))))
    said = [
        f"{what}: {_listed(names)}"
        for what, names in (("missing", missing), ("unexpected", unexpected))
        if names
    ]
    if missing:
        return CheckResult(check, "CRITICAL", "; ".join(said), "look at the StartLog of the missing ones")
    if unexpected:
        return CheckResult(check, "WARNING", said[0], "add them to the list, or stop their startds")
    return CheckResult(check, "OK", f"all {len(expected)} are there")


def required(slots: Sequence[Ad], expression: str, holds: Callable[[str, Ad], bool]) -> CheckResult:
    check = f"require {expression}"
    if not slots:
        return CheckResult(
            check, "UNKNOWN", "there is no slot to test", "check the constraint, and that the startds are up"
        )
    if failing := [_name(ad) for ad in slots if not holds(expression, ad)]:
        detail = f"not true of {len(failing)} of {len(slots)} slots: {_listed(failing)}"
        return CheckResult(
            check, "CRITICAL", detail, "see their values with `condorbus slots --all --columns ...`"
        )
    return CheckResult(check, "OK", f"true of all {len(slots)} slots")


def not_overloaded(schedds: Sequence[Ad], name: str, trouble_of: Callable[[Ad], str]) -> CheckResult:
    """`trouble_of` says why a schedd cannot be read, which counts as overloaded."""
    check = "not overloaded" if name == "*" else f"not overloaded {name}"
    chosen = [ad for ad in schedds if is_called(ad, name)]
    if not chosen:
        return CheckResult(check, "CRITICAL", "no such schedd is advertised", "start it, or check its name")
    troubles = {_name(ad): "overloaded" if is_overloaded(ad) else trouble_of(ad) for ad in chosen}
    if found := [f"{schedd} ({trouble})" for schedd, trouble in troubles.items() if trouble]:
        remedy = "hold back new jobs, and see its duty cycle and shadows with `condorbus summary --by schedd`"
        return CheckResult(check, "CRITICAL", _listed(found), remedy)
    return CheckResult(check, "OK", f"{len(chosen)} schedds have room")


def _name(ad: Ad) -> str:
    return text(ad, "Name", "Machine") or "?"


def _names(ad: Ad) -> set[str]:
    return {value.lower() for name in ("Name", "Machine") if (value := text(ad, name))}


def _listed(names: Iterable[str]) -> str:
    return some_of(sorted(names), most=MAX_NAMED)
