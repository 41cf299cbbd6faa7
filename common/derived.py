"""Facts that documents and summaries work out from ads, by one set of rules."""

from .ads import Ad, flag, number, text

NONE = "(none)"
MAX_SHADOW_SHARE = 0.97
MAX_DUTY_CYCLE = 0.98


def group(ad: Ad) -> str:
    for name in ("RemoteGroup", "AcctGroup"):
        # The negotiator calls the root group "<none>".
        if (value := text(ad, name)) and value != "<none>":
            return value
    submitter = (text(ad, "AccountingGroup") or "").partition("@")[0]
    # A user's name may hold dots itself, so take it off whole where the ad gives it.
    for name in ("AcctGroupUser", "Owner", "RemoteOwner"):
        user = (text(ad, name) or "").partition("@")[0]
        if user and f".{submitter}".endswith(f".{user}"):
            return submitter[: -len(user) - 1] or NONE
    return submitter.rpartition(".")[0] or NONE


def gpu_model(ad: Ad) -> str | None:
    return text(ad, "GPUs_DeviceName", "CUDADeviceName") if (number(ad, "GPUs") or 0) > 0 else None


def slot_fields(ad: Ad) -> Ad:
    fields = {"group": group(ad), "site": text(ad, "GLIDEIN_Site"), "gpu_model": gpu_model(ad)}
    return {name: value for name, value in fields.items() if value is not None}


def shadow_share(schedd: Ad) -> float | None:
    running, limit = number(schedd, "ShadowsRunning"), number(schedd, "MaxJobsRunning")
    return running / limit if running is not None and limit is not None and limit >= 1 else None


def is_overloaded(schedd: Ad) -> bool:
    curbed = flag(schedd, "CurbMatchmaking")
    if curbed is not None:
        return curbed
    duty_cycle = number(schedd, "RecentDaemonCoreDutyCycle") or 0
    return (shadow_share(schedd) or 0) > MAX_SHADOW_SHARE or duty_cycle > MAX_DUTY_CYCLE
