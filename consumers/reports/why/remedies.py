"""The usual remedy for a hold, by HTCondor's name for its code."""

_REMEDIES = (
    ("UserRequest SubmittedOnHold", "Someone held it on purpose; `condor_release` lets it go on."),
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


def remedy_for(name: str) -> str:
    return _BY_NAME.get(name, "Mend what the reason names, then `condor_release` it.")
