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
        (r"by user [^\s)]+", "by user USER"),
        (r"(access point|execution point) (?!while |using )\S*[^\s.,:;]", r"\1 HOST"),
    )
]
_WORD = re.compile(
    r"""
    (?P<code>(?:errno|code|signal|status|error|exit|HTTP)[ =:(]{1,3}-?\d{1,4}(?![\w/]|\.\d))
    | (?P<URL>[a-z][a-z\d+]*+://[^\s'"|)]*+)
    | (?P<HOST><[\d[][^\s>]*+>?)
    | [^\s'"`,;=|&()<>\[\]{}]++
    """,
    re.VERBOSE | re.IGNORECASE,
)
_KINDS_OF_WORD = re.compile(
    r"""
    (?P<kept>(?:(?:my|target)\.)?[a-z_:*+!?-]*+$ | (?:x509\w*+|ec2|s3|ipv[46]|md5|sha\d++|and/or|i/o)$)
    | (?P<N>[-+~]?\d[\d.:+/TZ-]*+[a-z%]{0,5}$)
    | (?P<PATH>.*[/\\])
    | (?P<HOST>.*@)
    | (?P<NAME>.*[\d.])
    """,
    re.VERBOSE | re.IGNORECASE,
)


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
    """The reason, with a word such as PATH, HOST or N in the place of all that differs from job to job."""
    return _cause(reason[:MAX_REASON])


@lru_cache(maxsize=1024)
def _cause(reason: str) -> str:
    cause = " ".join(reason.split())
    for phrase, replacement in _PHRASES:
        cause = phrase.sub(replacement, cause)
    cause = _WORD.sub(_general, cause)
    return cause if len(cause) <= MAX_CAUSE else cause[: MAX_CAUSE - 1] + "…"


def _general(found: re.Match[str]) -> str:
    word = found[0]
    if word.isalpha() or found.lastgroup == "code":
        return word
    bare = word.rstrip(".:")
    kind = found.lastgroup or ((known := _KINDS_OF_WORD.match(bare)) and known.lastgroup)
    return word if kind in (None, "kept") else f"{kind}{word[len(bare) :]}"
