"""Says why jobs are held and how to mend that, by the hold's codes and the jobs' figures, never by its words."""

from collections.abc import Sequence

from condorbus.common.ads.measures import unit_of
from condorbus.common.ads.readable import readable
from condorbus.common.ads.values import Ad, amount, number, text
from condorbus.consumers.reports.usage import resources

from .reasons import Cause

MAX_IDS = 10
MORE = 1.5
"""A job that was stopped at its limit has not shown how much it needs."""
_OUT_OF = {0: "Memory", 102: "Memory", 104: "Disk"}
"""By the subcode of `JobOutOfResources`. Older versions have none, and that code only for memory."""
_POLICIES = ("JobPolicy", "SystemPolicy", "StartdHeldJob")
_PEAKS = {"Memory": ("MemoryMB", "MemoryUsage"), "Disk": ("DiskUsage_RAW", "DiskUsage")}
_REMEDIES = (
    ("UserRequest SubmittedOnHold", "Someone held it on purpose."),
    ("SpoolingInput", "Its input is still being spooled, and it is released when that is done."),
    (
        "JobPolicy JobPolicyUndefined",
        "Its own `periodic_hold` or `on_exit_hold` fired. Mend that or what it tests, then release it.",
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
        "Create the file or folder that the reason names, or mend its permissions, then release it.",
    ),
    (
        "TransferInputError",
        "See that each file in `transfer_input_files` exists and can be read, then release it. A failed URL"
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
    ("JobOutOfResources", "Ask for more of what it ran out of, then release it."),
    ("JobDurationExceeded JobExecuteExceeded", "Split the work, make it checkpoint, or ask for more time."),
    (
        "InvalidDockerImage SingularityTestFailed ContainerError",
        "Check the container image's name, and that it starts by hand.",
    ),
    ("CorruptedCredential", "Renew the credential, then release it."),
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
    """One command mends jobs only on one schedd."""
    resource = _exceeded(job)
    return (
        job.get("ScheddName"),
        job.get("HoldReasonCode"),
        job.get("HoldCause"),
        resource,
        _is_mended(job, resource),
    )


def cause_of(jobs: Sequence[Ad]) -> Cause:
    """Of jobs with one `likeness`."""
    job, resource = jobs[0], _exceeded(jobs[0])
    name, reasons = text(job, "HoldReasonName") or "Unspecified", {text(each, "HoldReason") for each in jobs}
    reason = text(job, "HoldReason" if len(reasons) == 1 else "HoldCause") or "no reason is given"
    says, them = (
        (f"It is held, as {name}: {reason}", "it")
        if len(jobs) == 1
        else (f"They are held, as {name}: {reason}", "them")
    )
    chosen = _chosen(jobs)
    if not resource:
        remedy = _BY_NAME.get(name, "Mend what the reason names, then release it.")
        return Cause(
            "held",
            says,
            (remedy, *[f"`condor_release {chosen}` releases {them}."] * (name != "SpoolingInput")),
        )
    request, unit = f"Request{resource}", unit_of(resource)
    asked = max(amount(each, request) or 0 for each in jobs)
    if _is_mended(job, resource):
        raised = f"`{request}` has been raised to {readable(asked, unit)} since, so release {them}"
        return Cause("needs_release", says, (f"{raised} with `condor_release {chosen}`.",))
    better = resources.request_for(resource, MORE * max(asked, *(_peak(each, resource) for each in jobs)))
    sizes = (
        f"It asked for {readable(asked, unit)}"
        if len(jobs) == 1
        else f"They asked for up to {readable(asked, unit)}"
    )
    edit = f"condor_qedit {_chosen(jobs, f'{request} <= {asked:.0f}')} {request} {better}"
    advice = f"{sizes}. Ask for {readable(better, unit)} with `{edit}`, then `condor_release {chosen}`."
    return Cause(f"out_of_{resource.lower()}", says, (advice,), request)


def _exceeded(job: Ad) -> str:
    """A policy's code does not say what it tests, so there the job must have used more than it had."""
    name = text(job, "HoldReasonName")
    if name == "JobOutOfResources":
        found = [_OUT_OF.get(int(number(job, "HoldReasonSubCode") or 0), "")]
    else:
        found = [each for each in _PEAKS if name in _POLICIES and 0 < _given(job, each) < _peak(job, each)]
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


def _chosen(jobs: Sequence[Ad], also: str = "") -> str:
    """For HTCondor's tools: their ids, or a constraint. Only numbers from the ads go into it."""
    ids = [job["job_id"] for job in jobs if "job_id" in job]
    if len(ids) <= MAX_IDS:
        return " ".join(ids) or "JOB"
    clusters = sorted({job["ClusterId"] for job in jobs if "job_id" in job})
    tests = [
        f"ClusterId == {clusters[0]}"
        if len(clusters) == 1
        else f"member(ClusterId, {{{','.join(map(str, clusters))}}})"
    ]
    for name in ("HoldReasonCode", "HoldReasonSubCode"):
        if len(codes := {number(job, name) for job in jobs}) == 1 and None not in codes:
            tests.append(f"{name} == {codes.pop()}")
    return f"-constraint '{' && '.join(filter(None, [*tests, also]))}'"
