"""Why jobs are held: HTCondor's name for each code, and a reason's cause, by which holds are grouped."""

import re
from functools import lru_cache

from .values import Ad, number, text

_HOLDS = """
    Unspecified UserRequest GlobusGramError JobPolicy CorruptedCredential JobPolicyUndefined
    FailedToCreateProcess UnableToOpenOutput UnableToOpenInput UnableToOpenOutputStream
    UnableToOpenInputStream InvalidTransferAck TransferOutputError TransferInputError IwdError
    SubmittedOnHold SpoolingInput JobShadowMismatch InvalidTransferGoAhead HookPrepareJobFailure
    MissedDeferredExecutionTime StartdHeldJob UnableToInitUserLog FailedToAccessUserAccount
    NoCompatibleShadow InvalidCronSettings SystemPolicy SystemPolicyUndefined GlexecChownSandboxToUser
    PrivsepChownSandboxToUser GlexecChownSandboxToCondor PrivsepChownSandboxToCondor
    MaxTransferInputSizeExceeded MaxTransferOutputSizeExceeded JobOutOfResources InvalidDockerImage
    FailedToCheckpoint EC2UserError EC2InternalError EC2AdminError EC2ConnectionProblem EC2ServerError
    EC2InstancePotentiallyLostError PreScriptFailed PostScriptFailed SingularityTestFailed
    JobDurationExceeded JobExecuteExceeded HookShadowPrepareJobFailure CannotSwitchPrimaryGroup
"""
_VACATES = """
    JobPolicyVacate SystemPolicyVacate ShadowException JobNotStarted UserVacateJob JobShouldRequeue
    FailedToActivateClaim StarterError ReconnectFailed ClaimDeactivated StartdVacateCommand
    StartdPreemptExpression StartdException StartdShutdown StartdDraining StartdCoalesce StartdHibernate
    StartdReleaseCommand StartdPreemptingClaimRank StartdPreemptingClaimUserPrio VMError ContainerError
    ScheddVacate JobRemoved ScratchDirError SuccessfulCheckpoint ActivationRefusedBadRequest
    ActivationRefusedNoMatch ActivationRefusedStillCleaning ActivationRefusedWorklifeExpired
    ActivationRefusedPreempted ActivationRefusedBroken ActivationRefusedNotIdle ActivationRefusedUnclaimed
    ActivationRefusedClaimNotFound ActivationRefusedOldClaim ActivationRefusedUnhealthy
"""
HOLD_NAMES: dict[int, str] = dict(enumerate(_HOLDS.split()))
"""By `HoldReasonCode`. These are the names in `NumHoldsByReason`."""
VACATE_NAMES: dict[int, str] = HOLD_NAMES | dict(enumerate(_VACATES.split(), 1000))
"""By `VacateReasonCode`, which has the codes of holds too. These are the names in `NumVacatesByReason`."""

MAX_REASON = 2000
"""Characters of a reason that are read."""
MAX_CAUSE = 300

_PHRASES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^Error from (?:starter on )?\S+: ", ""),
        (r" with arguments .*?(?=: \(errno|$)", ""),
        (r"(access point|execution point|by user|Site:|Hostname:) (?!while |using )[\w@.-]*\w", r"\1 *"),
    )
]
_INSIDE = r"""[^\s'"`,;:=|&()<>\[\]{}]"""
"""A character of a word."""
_VARYING = re.compile(
    rf"""
    (?<!{_INSIDE}) (?:
        (?P<kept>
            (?:errno|code|signal|status|exit|http) [ =:(]{{1,3}} -?\d{{1,4}} (?![\w/]|\.\d)  # tells the cause
          | (?:(?:my|target)\.[a-z_]++ | x509[a-z_]*+ | ec2 | s3 | ipv[46] | sha\d++ | i/o) (?![\w/-]|\.\w)
        )
      | [a-z\d+]++://[^\s'"|)]*[^\s'"|):.,;]                # a URL
      | (?<=<)[\d[][^\s<>]*+(?=>)                           # a daemon's address
      | [\da-f]{{0,4}}(?::[\da-f]{{0,4}}){{2,7}}(?<!:)(?!\w)    # a time or an IPv6 address
      | (?<=['"])/[^'"]*+(?=['"])                           # a path in quotes, which may have spaces
      | (?={_INSIDE}*?(?:[\d/\\@]|\.\w)) {_INSIDE}+(?<!\.)  # a path, host, file, id or number
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SEVERAL = re.compile(r"\*(?:[ :,]++\*)++")


def hold_fields(ad: Ad) -> Ad:
    """Those of the job's present hold. A job that is not held has neither a code nor a reason."""
    fields = {}
    if (code := number(ad, "HoldReasonCode")) is not None:
        fields["HoldReasonName"] = hold_name(int(code))
    if (reason := text(ad, "HoldReason")) and (cause := hold_cause(reason)):
        fields["HoldCause"] = cause
    return fields


def hold_name(code: int) -> str:
    """A code that is newer than our table goes by its number."""
    return VACATE_NAMES.get(code) or str(code)


def hold_cause(reason: str) -> str:
    """The reason, with `*` in the place of all that differs from job to job."""
    return _cause(reason[:MAX_REASON])


@lru_cache(maxsize=1024)
def _cause(reason: str) -> str:
    cause = " ".join(reason.split())
    for phrase, replacement in _PHRASES:
        cause = phrase.sub(replacement, cause)
    cause = _SEVERAL.sub("*", _VARYING.sub(lambda found: found["kept"] or "*", cause))
    return cause if len(cause) <= MAX_CAUSE else cause[: MAX_CAUSE - 1] + "…"
