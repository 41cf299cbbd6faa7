"""Standard error: log lines and remarks, as text or as one JSON object a line."""

import logging
import sys
import time

import msgspec

from condorbus.common import controls
from condorbus.common.config.addresses import hide_passwords
from condorbus.common.system import clock
from condorbus.common.units import iso


class _Stderr(logging.Handler):
    as_json = False

    def emit(self, record: logging.LogRecord) -> None:
        trace = logging.Formatter().formatException(record.exc_info) if record.exc_info else ""
        text = record.getMessage()
        if not self.as_json:
            when = time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(record.created))
            text = hide_passwords(f"{when} {record.levelname} {text}")
        write(text, record.levelname.lower(), logger=record.name, traceback=hide_passwords(trace))


_HANDLER = _Stderr()


def set_up(verbose: bool, log_format: str | None) -> None:
    _HANDLER.as_json = log_format == "json"
    logging.basicConfig(handlers=[_HANDLER])
    logging.getLogger("condorbus").setLevel(logging.DEBUG if verbose else logging.INFO)
    # These log what our own errors say already, with tracebacks.
    for library in ("amqp", "kombu", "urllib3"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


def write(text: str, level: str = "info", **more: str) -> None:
    if _HANDLER.as_json:
        fields = {"time": iso(clock.now()), "level": level, "message": text} | more
        # A file's name may hold bytes that are no text.
        plain = {
            k: hide_passwords(v).encode(errors="backslashreplace").decode() for k, v in fields.items() if v
        }
        text = msgspec.json.encode(plain).decode()
    else:
        text = "\n".join(filter(None, (controls.printable(text), more.get("traceback"))))
    # One write keeps the lines of threads apart. A progress bar puts its own standard error in place.
    print(controls.escape_lines(text) + "\n", end="", file=sys.stderr, flush=True)
