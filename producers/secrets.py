"""What must never reach the bus."""

import fnmatch
import re

from ..common.config import Secrets

REMOVED = "[removed]"
_NAMES = (
    r".*claimid(?!le).*|preemptdslotclaims|.*admincapability|transferkey|_condor_priv.*|presigned_.*"
    r"|.*accesskey(id)?(file)?|.*sessiontoken(file)?|ec2keypair(file)?|ec2userdata(file)?"
    r"|azureadminkey|azureauthfile|azurecustomdata|gceauthfile|gcemetadata(file)?"
)
_ENVIRONMENTS = r"(orig_?|osg_|submit_)?env(ironment|v1)?"
_CLAIM_ID = re.compile(r"<[^<>\s]{1,2000}>#\d+#\d+#(\[[^\]]{0,2000}\])?[^\s,\"\\]*")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,200}:)[^\s/\"]{1,500}(?=@)")
_URL_SECRET = re.compile(
    r"([?&](?:authz|access_token|token|sig|signature|x-(?:amz|goog)-(?:signature|credential|security-token))=)"
    r"[^\s&,\"\\]+",
    re.IGNORECASE,
)


class SecretNames:
    def __init__(self, config: Secrets) -> None:
        patterns = [_NAMES, *map(fnmatch.translate, config.drop)]
        if not config.keep_environment:
            patterns.append(_ENVIRONMENTS)
        self._pattern = re.compile("|".join(patterns), re.IGNORECASE | re.DOTALL)

    def covers(self, name: str, *, nested: bool = False) -> bool:
        # At the top, Capability is the old name of a claim id. In a GPU's ad it is a version number.
        return bool(self._pattern.fullmatch(name)) or (not nested and name.lower() == "capability")


def scrub(text: str) -> str:
    """Removes claim ids, and passwords and signatures in URLs, whichever attribute holds them."""
    if ">#" in text:
        text = _CLAIM_ID.sub(REMOVED, text)
    if "://" in text:
        text = _URL_PASSWORD.sub(r"\1" + REMOVED, text)
    if "?" in text:
        text = _URL_SECRET.sub(r"\1" + REMOVED, text)
    return text
