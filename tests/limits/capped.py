"""Feeds one input to the product in a process whose memory and CPU time the kernel caps."""

import json
import resource
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from condorbus.common.classad import language
from condorbus.common.config.settings import Config, Secrets
from condorbus.common.errors import RejectedError
from condorbus.common.messages.message import Envelope, decode, encode
from condorbus.common.units import MIB
from condorbus.consumers.index.indexer import Indexer
from condorbus.consumers.store import open_store
from condorbus.producers.adfiles import Problem, read_ads
from condorbus.producers.convert.converter import Converter
from tests.support import ROOT, Outbox, message

MEMORY = 768 * MIB
CPU_SECONDS = 30


def run(entry, data, directory):
    """What the function `entry` of this module returns for a file with this data."""
    path = directory / "input"
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    command = [sys.executable, "-m", __name__, entry.__name__, str(path)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, f"exit status {done.returncode}: {done.stderr[-2000:]}"
    print(done.stderr, end="")
    return json.loads(done.stdout)


def import_file(path):
    with path.open("rb") as file:
        return _publish(each if isinstance(each, Problem) else each.raw for each in read_ads(file))


def poll_daemon(path):
    """The ad is made by the library, as a daemon's answer is, so no reader has vetted it."""
    return _publish([language.to_raw(language.bindings("htcondor2").classad.ClassAd(path.read_text()))])


def consume(path):
    body = path.read_bytes()
    try:
        received = decode(Envelope("change.p.slot", body, "utf-8" if body.startswith(b"{") else "zstd"))
    except RejectedError as error:
        return {"refused": str(error)}
    config = Config(data_dir=str(path.parent))
    with closing(open_store(config)) as store:
        indexer = Indexer(config, store, Outbox())
        indexer.take_over()
        indexer.handle(received)
        return {"stored": store.count("current-slot")}


def _publish(found):
    """Each ad also crosses the wire, since what a producer lets through no consumer may refuse."""
    converter = Converter("job", Secrets())
    kept, problems = {}, []
    for each in found:
        if isinstance(each, Problem):
            problems.append(each.reason)
        else:
            [ad] = decode(encode(message([json.loads(converter.encode(converter.convert(each)))]))).ads
            kept[ad.get("Name")] = ad.get("CutAttributes", [])
    return {"kept": kept, "problems": problems, "notes": converter.notes}


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]))))
    peak = next(line for line in Path("/proc/self/status").read_text().split("\n") if "VmHWM" in line)
    seconds = sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
    print(f"{seconds:.1f} s of CPU, {int(peak.split()[1]) // 1024} MiB", file=sys.stderr)
