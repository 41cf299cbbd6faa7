"""What the servers' clients share of TLS: whom to trust, what to show, and words for a failure."""

import logging
import re
import ssl
from functools import cache
from http.client import BadStatusLine
from pathlib import Path
from typing import Any

from condorbus.common.errors import AccessDeniedError, UnavailableError, UsageError

from .settings import Access

log = logging.getLogger(__name__)
# OpenSSL's X509_V_ERR_* numbers.
_UNKNOWN_ISSUER = {2, 18, 19, 20, 21}
_OTHER_NAME = {62, 64}
_TRY_TLS = "it probably speaks only TLS, so try https://"


class _PrivateContext(ssl.SSLContext):
    """Trusts the configured CA alone. The search client would add the public ones to any context."""

    def load_verify_locations(self, *_arguments: Any, **_more: Any) -> None:
        pass


def client_context(server: str, access: Access) -> ssl.SSLContext:
    """`server` is `broker`, `search` or `kibana`. Raises UsageError for a file that cannot be used."""
    section = f"{server}_access"
    for key in ("ca_file", "cert_file", "key_file"):
        if file := getattr(access, key):
            try:
                Path(file).open("rb").close()
            except OSError as error:
                raise UsageError(f"cannot read {section}.{key} {file}: {error.strerror}") from error
    context = (_PrivateContext if access.ca_file else ssl.SSLContext)(ssl.PROTOCOL_TLS_CLIENT)
    if not access.verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        _warn_once(section)
    elif not access.ca_file:
        context.load_default_certs()
    else:
        try:
            ssl.SSLContext.load_verify_locations(context, access.ca_file)
        except OSError as error:
            raise UsageError(f"{section}.ca_file {access.ca_file} holds no PEM certificate") from error
    if access.cert_file:
        _load_own_certificate(context, access)
    return context


def explain(name: str, server: str, access: Access, error: BaseException) -> UnavailableError | None:
    """For a failure that is TLS's own. A refused certificate is fatal at start-up, as a wrong password is."""
    section = f"{server}_access"
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = error.verify_message.rstrip(".")
        if error.verify_code in _OTHER_NAME:
            cause += "; the URL must have a name that the certificate lists"
        elif error.verify_code in _UNKNOWN_ISSUER and access.ca_file:
            cause = f"it was not issued by a CA in {access.ca_file}"
        elif error.verify_code in _UNKNOWN_ISSUER:
            cause = f"its CA is unknown; name a private one in {section}.ca_file"
        return AccessDeniedError(f"the certificate of {name} is refused: {cause}")
    if not isinstance(error, ssl.SSLError):
        return None
    reason = (getattr(error, "reason", None) or "").lower().replace("_", " ")
    if reason in ("wrong version number", "record layer failure", "packet length too long"):
        return UnavailableError(f"{name} does not speak TLS on that port")
    if "alert" in reason and any(word in reason for word in ("certificate", "unknown ca", "handshake")):
        alert = reason.partition("alert ")[2]
        if access.cert_file:
            return AccessDeniedError(f"{name} refused the client certificate {access.cert_file}: {alert}")
        return AccessDeniedError(f"{name} wants a client certificate ({alert}); set {section}.cert_file")
    return None


def explain_http(name: str, server: str, url: str, access: Access, error: BaseException) -> UnavailableError:
    """For any failure to get an answer through urllib3, which keeps the cause among its arguments."""
    while deeper := [
        each
        for each in (*getattr(error, "errors", ()), error.__cause__, *error.args)
        if isinstance(each, BaseException)
    ]:
        error = deeper[0]
    cause = getattr(error, "strerror", None) or error
    # To plain HTTP, a server that expects TLS hangs up or sends an alert.
    if _is_plain(url) and isinstance(error, ConnectionResetError | BrokenPipeError | BadStatusLine):
        cause = f"it hung up without an answer in HTTP; {_TRY_TLS}"
    return explain(name, server, access, error) or UnavailableError(f"cannot reach {name}: {cause}")


def check_scheme(name: str, url: str, status: int, body: object) -> None:
    """A proxy such as nginx answers plain HTTP on its TLS port with a page that says so."""
    if status == 400 and _is_plain(url) and re.search(r"HTTP (request )?.{0,20}to (an )?HTTPS", str(body)):
        raise UnavailableError(f"{name} refused plain HTTP; {_TRY_TLS}")


def _is_plain(url: str) -> bool:
    return url.lower().startswith("http:")


def _load_own_certificate(context: ssl.SSLContext, access: Access) -> None:
    key_file = access.key_file or access.cert_file

    # Without this, OpenSSL would ask at the terminal.
    def refuse() -> str:
        raise UsageError(f"the key in {key_file} has a passphrase; give one without")

    try:
        context.load_cert_chain(access.cert_file, key_file, refuse)
    except OSError as error:
        if "MISMATCH" in (getattr(error, "reason", None) or ""):
            raise UsageError(f"the key in {key_file} is not that of {access.cert_file}") from error
        raise UsageError(
            f"{access.cert_file} must hold a PEM certificate, and {key_file} its PEM key"
        ) from error


@cache
def _warn_once(section: str) -> None:
    log.warning("%s.verify is off: anyone on the path can pass for that server", section)
