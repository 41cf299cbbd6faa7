"""Which names say that their value is a secret: those of attributes, flags, variables and headers alike."""

import fnmatch
import re
from functools import lru_cache
from typing import Any

from condorbus.common.classad.raw import is_expression
from condorbus.common.config.settings import Secrets
from condorbus.common.system.textcache import TextCache

from .values import Test, always, is_likely, is_password, is_random, is_sure

__all__ = ["TESTS", "SecretNames", "Test", "always", "has_word", "names_of", "same_values"]

_HTCONDORS = re.compile(
    r"claimid(?!le)|admincapability$|accesskey(id)?(file)?$|sessiontoken(file)?$"
    r"|^(preemptdslotclaims$|transferkey$|_condor_priv|presigned_|(ec2keypair|ec2userdata|gcemetadata)(file)?$"
    r"|(azureadminkey|azureauthfile|azurecustomdata|gceauthfile)$)"
)
_ENVIRONMENTS = ("env", "environment", "envv1")
_OTHER_ENVIRONMENT = re.compile(r"env(iron(ment)?)?_?(v\d|vars?|variables|list|string|s)?\d*$")
# `python=3.11` asks for a version.
_ASSIGNMENT = re.compile(r"""(?<![^\s;,|'"])(?:[A-Z_][A-Z\d_]++=|[a-zA-Z_]\w*+=(?![=\d]))""")
_COPY = re.compile(r"(?:orig(?:inal)?_?|osg_|submit_|match_(?:exp_)?|last)(.+)|machineattr(.+?)\d+")
_TWO_SPELLINGS = {"args": "arguments", "arguments": "args", "env": "environment", "environment": "env"}

# These see a name in lower case, with `_` between its words if it has anything there.
_STEMS = ("pass", "secret", "token", "cred", "claim", "auth", "cookie", "bearer", "jwt", "key", "pw")
"""Each name that marks a secret has one of these."""
_STRONG = (
    r"pass(word(?!less)|wd|_?phrase|code)|secret(?!ar|ion|ome|ory|ed)|credential|claim_?id(?!le)|authorization"
    r"|cookie(?!cutter)|bearer|jwt"
    r"|(api|priv|private|secret|access|auth|account|encryption|signing|license|master|session|shared|ssh)_?key"
    r"|(api|access|auth|refresh|session|private|security|hf|hub|gitlab|vault|slack|sci)_?token"
)
_MARKS = (
    (re.compile(rf"({_STRONG})[_\d]*$"), is_sure),
    (
        re.compile(
            rf"{_STRONG}|token_?git|(^|_)(pwd|creds?)[_\d]*$"
            r"|(db|pg|sql|user|admin|root|key|store|ftp|ssh|smtp|mail|proxy|login)_?(pass|pwd?|creds?)[_\d]*$"
        ),
        is_likely,
    ),
    (re.compile(r"((^|_)(pass|pw|auth)|token)[_\d]*$"), is_password),
    (re.compile(r"token(?!i[sz])|(key|auth|pass|pwd?)[_\d]*$"), is_random),
)
"""The weaker a name is, the more its value must look like a secret. The first that fits counts."""
_ABOUT_A_SECRET = re.compile(
    r"(file|path|dir|directory|url|uri|endpoint|server|host|issuer|subject|audience|scope|group|project|owner"
    r"|user|name|(?<!claim)(?<!claim_)(?<!secret_)(?<!key_)id|identifier|type|kind|method|mode|format|source"
    r"|provider|helper|store|policy|status|state|error|reason|version|count|length|size|limit|budget|time"
    r"|timeout|date|expiration|expiry|needed|required|enabled|stdin|prompt|pattern|level)s?[_\d]*$"
    r"|(^|_)(has|is|needs?|wants?|requires?|no|ask)_?(password|secret|token|credential)s?$"
    r"|(^|_)(n|max|min|num|total|eos|bos|pad|unk|sep|cls|mask|stop|special)_?(new_?)?(tokens?|pass)$"
    r"|request_?tokens$|(public|pub|sort|cache|primary)_?key$"
)


def _at_the_top(value: Any) -> bool:
    """At the top, Capability is the old name of a claim id. In a GPU's ad it is a version number."""
    return True


def _sets_variables(value: Any) -> bool:
    """`CondaEnv = "py311"` only names an environment."""
    if isinstance(value, list):
        return any(isinstance(item, list) or _sets_variables(item) for item in value)
    if isinstance(value, str):
        return is_expression(value) or bool(_ASSIGNMENT.search(value))
    return isinstance(value, dict)


def has_word(lower: str) -> bool:
    for word in _STEMS:  # noqa: SIM110 (a generator takes twice as long, and every new string comes here)
        if word in lower:
            return True
    return False


def _test_for(name: str) -> Test | None:
    name = name.lower()[-200:].replace("-", "_").replace(".", "_")
    if not has_word(name) or _ABOUT_A_SECRET.search(name):
        return None
    return next((test for pattern, test in _MARKS if pattern.search(name)), None)


TESTS = TextCache(_test_for)


class SecretNames:
    """Which attributes are dropped."""

    def __init__(self, config: Secrets) -> None:
        self._dropped = re.compile(
            "|".join(fnmatch.translate(each.lower()) for each in config.drop) or "(?!)"
        )
        self.has_additions = bool(config.drop)
        self._keep_environment = config.keep_environment
        self.added = TextCache(self.is_added)
        self.tests = TextCache(self._test)
        """For each attribute's name, the test of whether its value is a secret, or None if it never is."""

    def covers(self, name: str, value: Any = None, *, nested: bool = False) -> bool:
        test = self.tests[name]
        return test is not None and not (nested and test is _at_the_top) and test(value)

    def is_added(self, name: str) -> bool:
        """Whether it is `secrets.drop` that drops the attribute."""
        return any(map(self._dropped.match, same_values(name.lower())))

    def _test(self, name: str) -> Test | None:
        lower = name.lower()
        is_environment = "env" in lower and not self._keep_environment
        for each in same_values(lower):
            if _HTCONDORS.search(each) or self._dropped.match(each):
                return always
            if is_environment and each in _ENVIRONMENTS:
                return always
        if lower == "capability":
            return _at_the_top
        return _sets_variables if is_environment and _OTHER_ENVIRONMENT.search(lower) else TESTS[lower]


@lru_cache(maxsize=8)
def names_of(config: Secrets) -> SecretNames:
    """Shared, so that what is known of names outlasts a page of ads."""
    return SecretNames(config)


def same_values(lower: str) -> list[str]:
    """The name, the attribute that it is a copy of, and that one in HTCondor's other syntax."""
    names = [lower]
    while len(names) < 4 and (copy := _COPY.fullmatch(names[-1])):
        names.append(copy[1] or copy[2])
    for one, other in _TWO_SPELLINGS.items():
        if names[-1].endswith(one):
            return names + [each.removesuffix(one) + other for each in names]
    return names
