"""History through `condor_history`, which streams and can lift the daemon's scan limit."""

import os
import shutil
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing

from condorbus.common.classad.raw import LENIENT, from_json
from condorbus.common.errors import RejectedError, UnavailableError

from .marks import Trail, mark_of, time_of
from .steps import PAGE_RECORDS, HistoryPage, Record, Request, Step, malformed_gap, rotation_gap

PROGRAM = "condor_history"
_NO_LIMIT = 2_000_000_000
_CHUNK_BYTES = 1 << 16


class RefusedError(UnavailableError):
    """The tool failed before it gave any record."""


def command(request: Request) -> list[str] | None:
    """None where the tool is not installed or cannot read this kind."""
    program, kind = shutil.which(PROGRAM), request.reading.kind
    if program is None or kind.daemon != "schedd":
        return None
    # Given an address, the tool reads the job history whichever it is asked for. Others need a collector.
    if kind.name == "history":
        source = ["-name", request.place.address] if request.place.address else None
    else:
        by_name = ["-name", request.place.name, "-pool", ",".join(request.collectors)]
        source = ["-epochs", "-type", "all", *by_name] if request.collectors else None
    return source and [program, *source, "-jsonl", "-scanlimit", str(_NO_LIMIT)]


def read(arguments: list[str], request: Request) -> Iterator[Step]:
    """Newest first, until the checkpoint's records have gone by. Never `-forwards`, which can skip a file."""
    trail = Trail(request.checkpoint)
    # The last few may turn out to be the checkpoint's own.
    held: deque[Record] = deque()
    with closing(_lines(arguments, request.spool)) as lines:
        for line in lines:
            try:
                raw = from_json(line.decode("utf-8", LENIENT))
            except RejectedError as error:
                yield HistoryPage(
                    gap=malformed_gap(trail.oldest_at, f"a record from {PROGRAM} was skipped: {error}")
                )
                continue
            mark = mark_of(raw)
            trail.see(mark)
            if time_of(mark) >= request.since:
                held.append(Record(raw))
            if len(held) > len(request.checkpoint.marks):
                yield held.popleft()
            if trail.is_at_goal:
                held.clear()
                break
            if trail.count % PAGE_RECORDS == 0:
                yield HistoryPage()
    yield from held
    gap = None if trail.proven else rotation_gap(request.checkpoint.time, trail.oldest_at)
    yield HistoryPage(
        gap=gap, checkpoint=trail.checkpoint, oldest_at=trail.oldest_at, first_at=trail.first_at
    )


def _lines(arguments: list[str], directory: str) -> Generator[bytes, None, None]:
    """The output goes by way of a file, since the daemon hangs up on a reader that stalls."""
    # Some versions will not ask a remote schedd for epochs unless they have a file of their own.
    environment = {"_CONDOR_JOB_EPOCH_HISTORY": os.devnull} | dict(os.environ)
    offset, partial = 0, bytearray()
    try:
        with (
            tempfile.TemporaryFile(dir=directory) as spool,
            tempfile.TemporaryFile(dir=directory) as errors,
            subprocess.Popen(arguments, stdout=spool, stderr=errors, env=environment) as process,
        ):
            try:
                while True:
                    code = process.poll()
                    if chunk := os.pread(spool.fileno(), _CHUNK_BYTES, offset):
                        offset += len(chunk)
                        partial += chunk
                        if b"\n" in chunk:
                            *whole, rest = bytes(partial).split(b"\n")
                            partial = bytearray(rest)
                            yield from (line for line in whole if line.startswith(b"{"))
                    elif code is not None:
                        break
                    else:
                        time.sleep(0.02)
            finally:
                process.kill()
            # On a full disk the tool goes on and exits 0; what it wrote then ends in mid-line.
            if code != 0 or partial.strip():
                said = " ".join(os.pread(errors.fileno(), 300, 0).decode(errors="replace").split())
                cause = said or (f"exit status {code}" if code else "its output was cut off")
                raise (UnavailableError if offset > 10_000 else RefusedError)(f"{PROGRAM} failed: {cause}")
            # Or, by chance, at the end of a line. One more write tells.
            os.pwrite(spool.fileno(), bytes(8192), offset)
    except OSError as error:
        raise UnavailableError(f"cannot run {PROGRAM} with a spool in {directory}: {error}") from error
