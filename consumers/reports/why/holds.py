"""Says why jobs are held and how to mend that, by the hold's codes and the jobs' figures."""

import re
from collections.abc import Iterable, Iterator, Sequence

from condorbus.common.ads.holds import hold_fields
from condorbus.common.ads.jobevents import OF_A_HOLD
from condorbus.common.ads.jobs import HELD
from condorbus.common.ads.measures import unit_of
from condorbus.common.ads.readable import readable
from condorbus.common.ads.values import Ad, amount, number, text
from condorbus.consumers.reports.usage import resources

from .commands import Commands
from .reasons import Cause

MORE = 1.5
"""A job that was stopped at its limit has not shown how much it needs."""
MANY_HOLDS = 3
_BY_A_POLICY = re.compile("periodic_?release", re.IGNORECASE)
_OUT_OF = {0: "Memory", 102: "Memory", 104: "Disk"}
"""By the subcode of `JobOutOfResources`. Older versions have none, and that code only for memory."""
_CODES = ("HoldReasonCode", "HoldReasonSubCode")
_NOT_RELEASED = ("SpoolingInput", "MissedDeferredExecutionTime", "InvalidCronSettings")
_POLICIES = ("JobPolicy", "SystemPolicy", "StartdHeldJob")
_OF_A_POLICY = ("HoldReason", "PeriodicHold_EXPR", "OnExitHold_EXPR")
_WORDS = {"Memory": "memory|residentset", "Disk": "disk"}
_PEAKS = {"Memory": ("MemoryMB", "MemoryUsage"), "Disk": ("DiskUsage_RAW", "DiskUsage")}
_REMEDIES = (
    ("UserRequest SubmittedOnHold", "The hold was made on purpose, by a person or at submission."),
    ("SpoolingInput", "Its input is still being spooled, and it is released when that is done."),
    (
        "JobPolicy JobPolicyUndefined",
        "Its own `periodic_hold` or `on_exit_hold` fired. Mend that or what it tests.",
    ),
    (
        "SystemPolicy SystemPolicyUndefined StartdHeldJob",
        "A policy of the site held it. Keep within the limit that the reason names, or ask the administrator.",
    ),
    (
        "FailedToCreateProcess",
        "The program could not be started. Check its path, its `#!` line, its line ends and its permissions.",
    ),
    (
        "UnableToOpenOutput UnableToOpenInput UnableToOpenOutputStream UnableToOpenInputStream IwdError"
        " UnableToInitUserLog",
        "Create the file or folder that the reason names, or mend its permissions.",
    ),
    (
        "TransferInputError",
        "See that each file in `transfer_input_files` exists and can be read. A failed URL"
        " often works on a second try.",
    ),
    (
        "TransferOutputError",
        "If the job did not make an output file, it most likely failed first: read its standard error."
        " Otherwise check the destination and its quota.",
    ),
    (
        "MaxTransferInputSizeExceeded MaxTransferOutputSizeExceeded",
        "Transfer less, or move large files by URL.",
    ),
    ("JobOutOfResources", "Ask for more of what it ran out of."),
    (
        "JobDurationExceeded JobExecuteExceeded",
        "Split the work, or raise `AllowedJobDuration` or `AllowedExecuteDuration` with `condor_qedit`.",
    ),
    (
        "InvalidDockerImage SingularityTestFailed ContainerError",
        "Check the container image's name, and that it starts by hand.",
    ),
    ("CorruptedCredential", "Renew the credential."),
    (
        "MissedDeferredExecutionTime InvalidCronSettings",
        "Mend its `deferral_*` or `cron_*` settings, and submit it again.",
    ),
    (
        "FailedToAccessUserAccount CannotSwitchPrimaryGroup",
        "Ask the administrator about the account or group that it runs as.",
    ),
    ("FailedToCheckpoint", "Check its checkpoint files, and the place that they go to."),
)
_BY_NAME = {name: remedy for names, remedy in _REMEDIES for name in names.split()}


def likeness(job: Ad) -> object:
    resource = _exceeded(job)
    return job.get("HoldReasonCode"), job.get("HoldCause"), resource, _is_mended(job, resource), _loops(job)


def in_their_loops(jobs: Iterable[Ad]) -> Iterator[Ad]:
    """Of jobs that are not held now, those that a policy keeps releasing, each as it was in its last hold."""
    for job in filter(_loops, jobs):
        hold = {name: job.get(f"Last{name}") for name in OF_A_HOLD}
        yield job | hold | hold_fields(hold) | {"JobStatus": HELD}


def cause_of(jobs: Sequence[Ad], commands: Commands) -> Cause:
    """Of jobs with one `likeness`."""
    job, resource, is_one = jobs[0], _exceeded(jobs[0]), len(jobs) == 1
    name, reason = (
        text(job, "HoldReasonName") or "Unspecified",
        text(job, "HoldReason") or "no reason is given",
    )
    differs = any(each.get("HoldReason") != job.get("HoldReason") for each in jobs)
    it, times = "it" if is_one else "them", max(amount(each, "HoldCount") or 0 for each in jobs)
    often = f" again and again, {'up to ' * (not is_one)}{times:,.0f} times so far" * _loops(job)
    says = (
        f"{'It is' if is_one else 'They are'} held{often}, as {name}{', the first with' * differs}: {reason}"
    )
    release = f"release {it} with `{commands.of('condor_release', jobs, _CODES)}`"
    if not resource:
        remedy = _BY_NAME.get(name, "Mend what the reason names.")
        then = f"Then {release}{f', unless a policy releases {it} again' * bool(often)}."
        return Cause("held", says, (remedy, *[then] * (name not in _NOT_RELEASED)))
    request, unit = f"Request{resource}", unit_of(resource)
    asked = max(amount(each, request) or 0 for each in jobs)
    if _is_mended(job, resource):
        raised = f"`{request}` has been raised to {readable(asked, unit)} since"
        return Cause("needs_release", says, (f"{raised}, so {release}.",))
    better = resources.request_for(resource, MORE * max(asked, *(_peak(each, resource) for each in jobs)))
    edit = f"{commands.of('condor_qedit', jobs, _CODES, f'{request} <= {asked:.0f}')} {request} {better}"
    sizes = f"{'It asked for' if is_one else 'They asked for up to'} {readable(asked, unit)}"
    advice = f"{sizes}. Ask for {readable(better, unit)} with `{edit}`, then {release}."
    return Cause(f"out_of_{resource.lower()}", says, (advice,), request)


def _loops(job: Ad) -> bool:
    is_often = (amount(job, "HoldCount") or 0) >= MANY_HOLDS
    return is_often and bool(_BY_A_POLICY.search(text(job, "ReleaseReason") or ""))


def _exceeded(job: Ad) -> str:
    """A policy's code does not say what it tests. So it must speak of the resource, and the job have used too much."""
    name = text(job, "HoldReasonName")
    if name == "JobOutOfResources":
        found = [_OUT_OF.get(int(number(job, "HoldReasonSubCode") or 0), "")]
    else:
        said = " ".join(text(job, each) or "" for each in _OF_A_POLICY).lower() if name in _POLICIES else ""
        found = [
            each
            for each in _PEAKS
            if re.search(_WORDS[each], said) and 0 < _given(job, each) < _peak(job, each)
        ]
    return next((each for each in found if amount(job, f"Request{each}")), "")


def _peak(job: Ad, resource: str) -> float:
    return max(amount(job, name) or 0 for name in _PEAKS[resource])


def _given(job: Ad, resource: str) -> float:
    return amount(job, f"{resource}Provisioned") or amount(job, f"Request{resource}") or 0


def _is_mended(job: Ad, resource: str) -> bool:
    """Whether it now asks for more than its last run had and used."""
    return bool(resource) and (amount(job, f"Request{resource}") or 0) > max(
        _given(job, resource), _peak(job, resource)
    )
