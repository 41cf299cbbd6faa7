"""Ads of real size: made from the corpus where it is present, else made up in the same shape."""

import gzip
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import classad2

from condorbus.common.ads.kinds import KINDS
from tests.support import CORPUS, EPOCH

Lines = dict[str, str]
"""An ad as a daemon writes it: the text of each attribute."""
_FILES = {"job": "chtc-jobs.newads.gz", "slot": "ospool-2026.ads.gz"}


def has_corpus() -> bool:
    return all((CORPUS / name).exists() for name in _FILES.values())


class Population:
    """Any number of ads from a few models. What differs between most models differs between all ads."""

    def __init__(self, kind: str) -> None:
        self.models = _from_corpus(kind) if has_corpus() else [_made_up(kind, at) for at in range(100)]
        values = defaultdict(list)
        for model in self.models:
            for name, text in model.items():
                values[name].append(text)
        varying = {name for name, texts in values.items() if len(set(texts)) > max(5, len(texts) / 2)}
        self._varying = [[(name, model[name]) for name in varying & model.keys()] for model in self.models]

    def own_lines(self, number: int) -> Lines:
        """What sets this ad apart from its model."""
        lines = {}
        for name, text in self._varying[number % len(self.models)]:
            if re.fullmatch(r"\d+", text):
                lines[name] = str(int(text) + number % 9973)
            elif re.fullmatch(r"\d+\.\d+(E.\d+)?", text):
                lines[name] = repr(float(text) + number % 9973)
            elif re.fullmatch(r'"[^"<]*"', text):
                lines[name] = f'{text[:-1]}{number}"'
        return lines


def write_history(path: Path, count: int, more: Callable[[int], Lines] = lambda _: {}) -> None:
    population = Population("job")
    with path.open("w") as file:
        offset = 0
        for number in range(count):
            cluster, proc, ended = 1 + number // 100, number % 100, EPOCH + number
            lines = population.models[number % len(population.models)] | population.own_lines(number)
            lines |= {"ClusterId": cluster, "ProcId": proc, "JobStatus": 4, "EnteredCurrentStatus": ended}
            lines |= {"CompletionDate": ended, "GlobalJobId": f'"ap.example.org#{cluster}.{proc}#{EPOCH}"'}
            record = "".join(f"{name} = {text}\n" for name, text in (lines | more(number)).items())
            record += f"*** Offset = {offset} ClusterId = {cluster} ProcId = {proc} Owner = {lines['Owner']}"
            offset += file.write(f"{record} CompletionDate = {ended}\n")
    path.chmod(0o666)


def slots(numbers: range, memory: int) -> Iterator[list[classad2.ClassAd]]:
    """In batches. Each is valid only until the next, since its ads are used again."""
    population = Population("slot")
    ads = [classad2.parseOne("\n".join(f"{k} = {v}" for k, v in each.items())) for each in population.models]
    batch: dict[int, classad2.ClassAd] = {}
    for number in numbers:
        if (model := number % len(ads)) in batch:
            yield list(batch.values())
            batch = {}
        ad = batch[model] = ads[model]
        ad.update(
            classad2.ClassAd(f"[{';'.join(f'{k}={v}' for k, v in population.own_lines(number).items())}]")
        )
        machine = f"node{number // 8}.example.org"
        ad.update({"Name": f"slot{number % 8}@{machine}", "Machine": machine, "Memory": memory})
        ad.update({"MyAddress": "<127.0.0.1:9>", "ClassAdLifetime": 86400})
        ad.pop("LastHeardFrom", None)
    yield list(batch.values())


def _from_corpus(kind: str) -> list[Lines]:
    text = gzip.decompress((CORPUS / _FILES[kind]).read_bytes()).decode()
    if kind == "job":
        blocks = [ad.printOld() for ad in classad2.parseAds(text)]
    else:
        blocks = [block for block in text.split("\n\n") if 'MyType = "Machine"' in block]
    return [dict(line.split(" = ", 1) for line in block.strip().split("\n")) for block in blocks]


def _made_up(kind: str, number: int) -> Lines:
    """Jobs have 128 attributes and slots 575, as in the corpus, with about its mix of values."""
    chance = random.Random(number)
    lines = {
        name: str(chance.randrange(1, 9)) for name in KINDS[kind].lean if name.endswith(("Cpus", "Disk"))
    }
    if kind == "job":
        lines |= {"MyType": '"Job"', "Owner": f'"user{number % 9}"', "JobUniverse": "5", "ExitCode": "0"}
        lines |= {
            "RemoteWallClockTime": f"{chance.randrange(9999)}.0",
            "MemoryUsage": "(RequestDisk + 1023) / 1024",
        }
    else:
        lines |= {"MyType": '"Machine"', "State": '"Claimed"', "Activity": '"Busy"', "SlotWeight": "Cpus"}
        lines |= {"GLIDEIN_Site": f'"Site{number % 44}"', "RemoteOwner": f'"user{number % 30}@example.org"'}
    for at in range(len(lines), 128 if kind == "job" else 575):
        own = chance.randrange(10**6) if at % 5 == 0 else at
        texts = (
            str(own),
            "true",
            f'"/data/{own}/{"x" * (at % 90)}"',
            f"{own}.5",
            f'"v{own}"',
            "false",
            str(at),
        )
        expression = " && ".join(
            f"(TARGET.Wanted{part} =!= MY.Custom{at - part})" for part in range(at % 7 + 1)
        )
        lines[f"Custom{at}"] = expression if at % 17 == 0 else texts[at % len(texts)]
    return lines
