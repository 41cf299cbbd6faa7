"""Sends a message to one Apprise address. The address is a secret, so no error or log line has any of it."""

import logging
import re
import threading
import unicodedata
import warnings
from typing import Any

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, OverflowMode
from apprise.attachment.memory import AttachMemory
from apprise.plugins import url_to_dict

from condorbus.common.config.credentials import read_secret
from condorbus.common.errors import UnavailableError, UsageError

from .letters import Enclosures, Tone

log = logging.getLogger(__name__)
SILENCE_SECONDS = 10
DEADLINE_SECONDS = 30

_TYPES = {"info": "info", "warning": "warning", "critical": "failure", "resolved": "success"}
_WEBHOOK = re.compile("(json|form|xml)s?")
_ASSET = AppriseAsset(
    app_id="condorbus",
    app_desc="condorbus",
    app_url="",
    image_url_mask="",
    image_url_logo="",
    image_path_mask=False,
    interpret_emojis=False,
    http_redirects=False,
    pgp_autogen=False,
    pem_autogen=False,
)

# Some chats render markup in what Apprise sends them as text, and none has an escape for a mention.
_MARKUP = re.compile(r"[*~`]|<(?![\s=])|(?<![a-zA-Z0-9])_|_(?![a-zA-Z0-9])")
_LOOKALIKES = dict(zip("*~`<_", "\u2217\u223c\u02cb\u2039\uff3f", strict=True))
_JOINTS = re.compile(
    r"""(?<=@)(?<![a-zA-Z0-9]@) | (?<=@)(?=everyone|here)  # mentions
    | (?<=\])(?=[(\[:]) | (?<=&)(?=\#?\w+;)                # links, entities
    | (?<=\|)(?=\|) | (?<=:)(?=[a-z+-][\w+-]*:)            # spoilers, emoji
    | (?<=\\)(?=[^\w\s]) | (?<=\$)(?=\$)                   # escapes, formulas
    | ^(?=[ \t]*(?:[#>=|:+-]|\d+[.)]\s))                   # headings, quotes, tables, lists""",
    re.MULTILINE | re.VERBOSE,
)

# Apprise says why a send failed only in its log, beside the address. Only these words are passed on.
_CAUSES = {
    r"error[= ]([1-5]\d\d)\b": r"HTTP \1",
    r"(?:\(|refused: )([45]\d\d),? b['\"]": r"SMTP \1",
    "Connection refused": "connection refused",
    "timed out": "no answer in time",
    "resolve|not known|name resolution|No address": "unknown host",
    "unreachable|No route": "no route to the host",
    "CERTIFICATE_VERIFY_FAILED": "the server's certificate is not trusted",
    r"\[SSL|STARTTLS extension": "TLS failed",
    "Connection (reset|aborted|unexpectedly closed)": "the server closed the connection",
    "(?i)no .*(recipients|targets|channels)": "no valid recipient",
}
_SOME_HAVE_IT = re.compile("^Sent Email to |^SMTP recipient .* was refused", re.MULTILINE)


class _CsvFile(AttachMemory):
    mimetype = "text/csv; charset=utf-8"  # The constructor takes no charset.


class _Attempt(threading.Thread):
    """A thread, since a server that answers byte by byte outlasts any socket's timeout."""

    def __init__(self, service: NotifyBase, **message: Any) -> None:
        super().__init__(name="notify", daemon=True)
        self._service, self._message = service, message
        self.delivered = False
        self.log: list[str] = []

    def run(self) -> None:
        try:
            self.delivered = self._service.notify(**self._message)
        except Exception as error:  # A traceback could show the address.
            self.log.append(str(error))

    def cause(self) -> str:
        log = "\n".join(self.log)
        causes = (found.expand(cause) for sign, cause in _CAUSES.items() if (found := re.search(sign, log)))
        return next(causes, "the service did not take the message")


def _divert(record: logging.LogRecord) -> bool:
    # A line about a payload quotes the message, whose words must not pass for a cause.
    if isinstance(thread := threading.current_thread(), _Attempt) and "Payload" not in str(record.msg):
        thread.log.append(record.getMessage())
    return False


logging.getLogger("apprise").addFilter(_divert)
logging.getLogger("apprise").setLevel(logging.DEBUG)
logging.getLogger("apprise").propagate = False
for _library in ("urllib3", "requests", "requests_oauthlib", "oauthlib"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", "Unverified HTTPS request")  # It names the host.


def _visible(text: str) -> str:
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return re.sub(
        r"[^\n\t -~]", lambda c: ascii(c[0])[1:-1] if unicodedata.category(c[0]) in hidden else c[0], text
    )


def _inert(text: str) -> str:
    return _JOINTS.sub("\u200b", _MARKUP.sub(lambda found: _LOOKALIKES[found[0]], text))


def _is_mail(service: NotifyBase) -> bool:
    return "bcc" in service.template_args


class Channel:
    def __init__(self, name: str, url: str, url_file: str) -> None:
        """Raises UsageError for an address that cannot be read or used. Sends nothing."""
        self._name, self._url, self._file = f"notify.{name}", url, url_file
        self._overdue: _Attempt | None = None
        if "://" in url_file:
            raise UsageError(f"{self._name}: url_file must name a file; an address goes in url")
        self._open("")

    def send(
        self, title: str, body: str, tone: Tone, to: str = "", enclosures: Enclosures | None = None
    ) -> None:
        """Blocks for DEADLINE_SECONDS at most. Raises UnavailableError unless the service took the message."""
        if self._overdue and self._overdue.is_alive():
            raise UnavailableError(f"{self._name}: still no answer to an earlier message")
        try:
            service, verbatim = self._open(to)
        except UsageError as error:
            raise UnavailableError(str(error)) from None
        # A mail reader would decode =?utf-8?q?...?= in a subject, to any characters at all.
        title = re.sub(r"(?i)=\?(?=[^?]*\?[bq]\?)", "= ?", _visible(" ".join(title.split())))
        body = _visible(body.replace("\r\n", "\n")) if body.strip() else title
        form, overflow, files = NotifyFormat.TEXT, OverflowMode.TRUNCATE, None
        if not verbatim:
            title, body = _inert(title), _inert(body)
            # Apprise would put a backslash before each dot and dash, which not every dialect takes away again.
            if service.resolve_format(form) == NotifyFormat.MARKDOWN:
                form = NotifyFormat.MARKDOWN
        elif enclosures:
            # Truncating would cut the document short, and drop every file but the first.
            overflow = OverflowMode.UPSTREAM
            files = [
                _CsvFile(text.encode(errors="backslashreplace"), name)
                for name, text in enclosures.csv_files.items()
                if text
            ]
            if _is_mail(service) and service.resolve_format(NotifyFormat.HTML) == NotifyFormat.HTML:
                body, form = _visible(enclosures.html), NotifyFormat.HTML
        kind = NotifyType(_TYPES[tone])
        attempt = _Attempt(
            service,
            title=title,
            body=body,
            notify_type=kind,
            body_format=form,
            overflow=overflow,
            attach=files,
        )
        attempt.start()
        attempt.join(DEADLINE_SECONDS)
        if attempt.is_alive():
            self._overdue = attempt
            raise UnavailableError(f"{self._name}: no answer in time")
        if attempt.delivered:
            return
        # The other recipients would get it again at each retry.
        cause = attempt.cause()
        if not (cause.startswith("SMTP") and _SOME_HAVE_IT.search("\n".join(attempt.log))):
            raise UnavailableError(f"{self._name}: {cause}")
        log.warning("%s: %s for some recipients, who do not get %r", self._name, cause, title)

    def _open(self, to: str) -> tuple[NotifyBase, bool]:
        """The service, and whether it shows text as it is: mail and plain webhooks do."""
        url = read_secret(f"the address of {self._name}", self._url, self._file).strip()
        if re.search(r"[\r\n]|[\s,;]\w+://", url):
            raise UsageError(f"{self._name} has more than one address; give each a table of its own")
        if not (fields := url_to_dict(url)):  # type: ignore[no-untyped-call]
            raise UsageError(f"{self._name}: the address is malformed, or of no service that Apprise knows")
        fields = {"cto": SILENCE_SECONDS, "rto": SILENCE_SECONDS} | fields
        webhook = bool(_WEBHOOK.fullmatch(fields["schema"]))
        if to and webhook:
            fields["payload"]["to"] = to
        elif to:
            fields = {key: value for key, value in fields.items() if key not in ("cc", "bcc")}
            fields["targets"] = [to]
        if (service := Apprise.instantiate(fields, asset=_ASSET)) is None:
            raise UsageError(
                f"{self._name}: the address has a missing or wrong part, such as a token or a mail's from=, "
                "or its service needs a Python package that is not installed"
            )
        if to and not webhook and "targets" not in service.template_tokens:
            raise UsageError(f"{self._name}: this service cannot send to a chosen recipient")
        return service, webhook or _is_mail(service)
