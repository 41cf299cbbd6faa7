"""Which names say that their value is a secret: those of attributes, flags, variables and headers alike."""

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from condorbus.common.classad.raw import is_expression
from condorbus.common.config.settings import Secrets
from condorbus.common.textcache import TextCache

Test = Callable[[Any], bool]
"""Whether a value under some name is a secret. None stands for a value that is not known."""

_HTCONDORS = re.compile(
    r"claimid(?!le)|admincapability$|accesskey(id)?(file)?$|sessiontoken(file)?$"
    r"|^(preemptdslotclaims$|transferkey$|_condor_priv|presigned_|(ec2keypair|ec2userdata|gcemetadata)(file)?$"
    r"|(azureadminkey|azureauthfile|azurecustomdata|gceauthfile)$)"
)
_ENVIRONMENT = re.compile(r"env(ironment|v1)?")
_OTHER_ENVIRONMENT = re.compile(r"env(iron(ment)?)?_?(v\d|vars?|variables|list|string|s)?\d*$")
_COPY = re.compile(r"(?:orig(?:inal)?_?|osg_|submit_|match_(?:exp_)?|last)(.+)|machineattr(.+?)\d+")
_TWO_SPELLINGS = {"args": "arguments", "arguments": "args", "env": "environment", "environment": "env"}

# These see a name in lower case, with `_` between its words if it has anything there.
_ENDINGS = {
    "pass": r"word(?!less)|wd|_?phrase|code",
    "secret": r"(?!ar|ion|ome|ory|ed)",
    "token": r"(?!i[sz])",
    "cred": r"ential",
    "claim": r"_?id(?!le)",
    "auth": r"orization",
    "cookie": r"(?!cutter)",
    "bearer": "",
    "jwt": "",
}
"""How each word for a secret begins, and how it goes on."""
_KEYS = (
    r"(api|priv|private|secret|access|auth|account|encryption|signing|license|master|session|shared|ssh)_?key"
)
_STEMS = (*_ENDINGS, "key", "pw")
"""Each name that marks a secret has one of these."""
_WORD = "|".join([*(f"{stem}({ending})" for stem, ending in _ENDINGS.items()), _KEYS])
_SURE = re.compile(rf"({_WORD})[_\d]*$")
_LIKELY = re.compile(rf"{_WORD}|(^|_|db|pg|user|admin|root|key|store|ftp|ssh)(pass|pwd?|creds?)[_\d]*$")
_POSSIBLE = re.compile(r"(key|auth)[_\d]*$")
_ABOUT_A_SECRET = re.compile(
    r"(file|path|dir|directory|url|uri|endpoint|server|host|issuer|subject|audience|scope|group|project|owner"
    r"|user|name|(?<!claim)(?<!claim_)(?<!secret_)(?<!key_)id|identifier|type|kind|method|mode|format|source"
    r"|provider|helper|store|policy|status|state|error|reason|version|count|length|size|limit|budget|time"
    r"|timeout|date|expiration|expiry|needed|required|enabled|stdin|prompt|pattern|level)s?[_\d]*$"
    r"|(^|_)(has|is|needs?|wants?|requires?|no|ask)_?(password|secret|token|credential)s?$"
    r"|(^|_)(max|min|num|total|eos|bos|pad|unk|sep|cls|mask|stop|special)_?(new_?)?tokens?$"
    r"|request_?tokens$|(public|pub|sort|cache|primary)_?key$"
)
_SWITCH = re.compile(r"(?i)true|false|yes|no|on|off|none|null|undefined|")
# A token's file, or the variable that holds it.
_POINTER = re.compile(r"(/[a-z][a-z\d_.-]{2,}+|~|\.\.?)/[\w./@-]++|\$[A-Z_]++|\$\{\w++\}|\$\$?\(\w++\)")
_NUMBER = re.compile(r"-?\d++(\.\d++)?[kKmM]?")
_RANDOM = re.compile(r"(?=\D*+\d)(?=[^a-zA-Z]*+[a-zA-Z])(?=.*[a-zA-Z\d]{12})[\w+/=-]{16,}+")


def always(value: Any) -> bool:
    return True


def _at_the_top(value: Any) -> bool:
    """At the top, Capability is the old name of a claim id. In a GPU's ad it is a version number."""
    return True


def is_sure(value: Any) -> bool:
    if isinstance(value, str):
        return not (_SWITCH.fullmatch(value) or _POINTER.fullmatch(value))
    return not isinstance(value, bool)


def _is_likely(value: Any) -> bool:
    if isinstance(value, str):
        return is_sure(value) and not _NUMBER.fullmatch(value)
    return isinstance(value, dict) or (isinstance(value, list) and not set(map(type, value)) <= {int, float})


def _is_random(value: Any) -> bool:
    return isinstance(value, str) and bool(_RANDOM.fullmatch(value[:256])) and is_sure(value)


def _sets_variables(value: Any) -> bool:
    """`CondaEnv = "py311"` only names an environment."""
    if isinstance(value, list):
        return any(isinstance(item, list) or _sets_variables(item) for item in value)
    return isinstance(value, dict) or is_expression(value) or (isinstance(value, str) and "=" in value)


def has_word(lower: str) -> bool:
    for word in _STEMS:  # noqa: SIM110 (a generator takes twice as long, and every new string comes here)
        if word in lower:
            return True
    return False


def _test_for(name: str) -> Test | None:
    """`Password` nearly always marks a secret, `TokensUsed` may be a count, and `RowKey` may be anything."""
    name = name.lower()[-200:].replace("-", "_").replace(".", "_")
    if not has_word(name) or _ABOUT_A_SECRET.search(name):
        return None
    if _SURE.search(name):
        return is_sure
    return _is_likely if _LIKELY.search(name) else _is_random if _POSSIBLE.search(name) else None


TESTS = TextCache(_test_for)


class SecretNames:
    """Which attributes are dropped."""

    def __init__(self, config: Secrets) -> None:
        self._dropped = re.compile(
            "|".join(fnmatch.translate(each.lower()) for each in config.drop) or "(?!)"
        )
        self.has_additions = bool(config.drop)
        self._keep_environment = config.keep_environment
        self.tests = TextCache(self._test)
        """For each attribute's name, the test of whether its value is a secret, or None if it never is."""

    def covers(self, name: str, value: Any = None, *, nested: bool = False) -> bool:
        test = self.tests[name]
        return test is not None and not (nested and test is _at_the_top) and test(value)

    def is_added(self, name: str) -> bool:
        """Whether it is `secrets.drop` that drops the attribute."""
        return self.tests[name] is always and any(map(self._dropped.match, _same_values(name.lower())))

    def has_added(self, names: tuple[str, ...]) -> bool:
        return self.has_additions and any(map(self.is_added, names))

    def _test(self, name: str) -> Test | None:
        lower = name.lower()
        is_environment = "env" in lower and not self._keep_environment
        for each in _same_values(lower):
            if _HTCONDORS.search(each) or self._dropped.match(each):
                return always
            if is_environment and _ENVIRONMENT.fullmatch(each):
                return always
        if lower == "capability":
            return _at_the_top
        return _sets_variables if is_environment and _OTHER_ENVIRONMENT.search(lower) else TESTS[lower]


@lru_cache(maxsize=8)
def names_of(config: Secrets) -> SecretNames:
    """Shared, so that what is known of names outlasts a page of ads."""
    return SecretNames(config)


def _same_values(lower: str) -> list[str]:
    """The name, the attribute that it is a copy of, and that one in HTCondor's other syntax."""
    names = [lower]
    while len(names) < 4 and (copy := _COPY.fullmatch(names[-1])):
        names.append(copy[1] or copy[2])
    for one, other in _TWO_SPELLINGS.items():
        if names[-1].endswith(one):
            return names + [each.removesuffix(one) + other for each in names]
    return names
