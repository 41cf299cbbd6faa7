"""Measures how CPU time and memory grow from a usual input to one ten times its size.

Run it from the project's root: `.venv/bin/python -m benchmarks.growth`. It exits 1 if any growth is
well above linear. The ads are made up, with as many attributes and expressions as those of a large pool.
"""

import gc
import io
import json
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from contextlib import closing

import msgspec

from condorbus.common.ads.derived import Groups
from condorbus.common.classad.raw import RawAd, expression, unparse
from condorbus.common.config.settings import Config, Index, Secrets
from condorbus.common.messages.message import Message, decode, encode
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.index.current import Current
from condorbus.consumers.store import open_store
from condorbus.producers.adfiles import Entry, read_ads
from condorbus.producers.convert.converter import Converter
from tests.support import xml

FACTOR = 10
TOLERATED = 2 * FACTOR
"""Quadratic growth would be `FACTOR` squared."""
ROUNDS = 5
Work = Callable[[], object]


def make_ad(number: int, attributes: int = 600, characters: int = 40, members: int = 4) -> RawAd:
    ad: RawAd = {"MyType": "Machine", "Name": f"slot{number}@node.example", "Cpus": number % 8}
    for at in range(attributes):
        kinds = [at, at + 0.5, True, f"text {at}", number, False, f"/a/path/{at}"] * 3
        ad[f"Attribute{at}"] = [*kinds, expression(f"Cpus + {at % 600}")][at % 22]
    return ad | {
        "Note": "https://a/?b" * (characters // 12),
        "Children": [{"Id": at} for at in range(members)],
    }


def _json(ad: RawAd) -> str:
    return json.dumps(ad).replace('"\\u0000Expr(', '"\\/Expr(') + "\n"


FORMATS: dict[str, Callable[[RawAd], str]] = {
    "-long": lambda ad: "".join(f"{name} = {unparse(value)}\n" for name, value in ad.items()) + "\n",
    "new syntax": lambda ad: unparse(ad) + "\n",
    "JSON": _json,
    "XML": lambda ad: xml(ad) + "\n",
}


def reading(form: str, count: int, **sizes: int) -> Work:
    data = "".join(FORMATS[form](make_ad(number, **sizes)) for number in range(count)).encode()

    def work() -> None:
        converter = Converter("slot", Secrets())
        for entry in read_ads(io.BufferedReader(io.BytesIO(data))):
            if not isinstance(entry, Entry):
                raise SystemExit(f"{form}: {entry.reason}")
            converter.encode(converter.convert(entry.raw))
        if converter.notes:
            raise SystemExit(f"{form}: the input is past a limit: {dict(converter.notes)}")

    return work


def consuming(count: int, **sizes: int) -> Work:
    converter = Converter("slot", Secrets())
    ads = [converter.convert(make_ad(number, **sizes)) for number in range(count)]
    header = Message(stream="change", pool="p", kind="slot", observed_at=1)
    envelope = encode(msgspec.structs.replace(header, ads=ads, keys=[ad["Name"] for ad in ads]))

    def work() -> None:
        with (
            tempfile.TemporaryDirectory() as directory,
            closing(open_store(Config(data_dir=directory))) as store,
        ):
            Current(store, Fitter(store, Index()), Index()).apply(decode(envelope), Groups())

    return work


def cases() -> dict[str, Callable[[int], Work]]:
    """Each takes a scale, where 1 is the size in its name."""
    found: dict[str, Callable[[int], Work]] = {}
    for form in FORMATS:
        found[f"Import, {form}: 30 ads"] = lambda n, form=form: reading(form, 30 * n)
        found[f"Import, {form}: 600 attributes"] = lambda n, form=form: reading(form, 20, attributes=600 * n)
    return found | {
        "Import: a string of 6,000 characters": lambda n: reading(
            "-long", 50, attributes=0, characters=6000 * n
        ),
        "Import: a list of 200 nested ads": lambda n: reading("JSON", 20, attributes=0, members=200 * n),
        "Decode and index: 60 ads": lambda n: consuming(60 * n),
        "Decode and index: 600 attributes": lambda n: consuming(20, attributes=600 * n),
    }


def measure(work: Work) -> tuple[float, int]:
    """The least CPU seconds of several rounds, and the peak of what Python allocated in one more."""
    seconds = []
    for _ in range(ROUNDS):
        gc.collect()
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak


def main() -> int:
    print("| Usual input | CPU, ms | At ten times | Growth | Memory, MiB | At ten times | Growth |")
    print("| --- " * 7 + "|")
    worst = 0.0
    for name, make in cases().items():
        (seconds, peak), (more_seconds, higher_peak) = measure(make(1)), measure(make(FACTOR))
        worst = max(worst, more_seconds / seconds, higher_peak / peak)
        print(
            f"| {name} | {seconds * 1000:.0f} | {more_seconds * 1000:.0f} | {more_seconds / seconds:.1f}"
            f" | {peak / 2**20:.1f} | {higher_peak / 2**20:.1f} | {higher_peak / peak:.1f} |",
            flush=True,
        )
    return int(worst > TOLERATED)


if __name__ == "__main__":
    sys.exit(main())
