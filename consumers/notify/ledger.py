"""Makes findings of symptoms that last, and keeps who has been told of each."""

import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

import msgspec

from condorbus.common.ads.readable import some_of
from condorbus.common.messages.findings import Finding
from condorbus.consumers.health.findings import FindingList

from .letters import Letter
from .watch import OTHERS, Rule, Symptom

MAX_FINDINGS = 20
"""Of one rule in one pool. The others become one."""
MAX_TEXT = 1000


class Entry(Finding, kw_only=True):
    told: dict[str, int] = msgspec.field(default_factory=dict)
    """By destination, the rank of the severity that it was told."""

    @property
    def finding(self) -> Finding:
        return Finding(**{name: getattr(self, name) for name in Finding.__struct_fields__})


class Ledger(FindingList, kw_only=True):
    """All that the role must remember is one document, so that a finding and its letters are stored together."""

    findings: list[Entry] = msgspec.field(default_factory=list)  # type: ignore[assignment]
    letters: list[Letter] = msgspec.field(default_factory=list)
    due: dict[str, float] = msgspec.field(default_factory=dict)
    """When each rule or survey that runs aside is next due, by `NAME:POOL`."""
    scheduled: dict[str, float] = msgspec.field(default_factory=dict)
    """For each schedule of a report, up to when its letters have been written."""
    holder: str = ""

    def judge(self, name: str, rule: Rule, pool: str, symptoms: Iterable[Symptom] | None, now: float) -> None:
        """None is that nothing can be told. A finding that has ended stays until `take_ended`."""
        own = {each.subject: each for each in self.findings if (each.rule, each.pool) == (name, pool)}
        own = {subject: each for subject, each in own.items() if not each.ended_at}
        seen = {each.subject: each for each in _bounded(symptoms or (), rule, own)}
        for subject, entry in own.items():
            if (subject in seen and seen[subject].is_dropped) or _is_ignored(subject, rule):
                self.drop(entry, now)
            elif subject in seen or (symptoms is None and entry.state == "open"):
                entry.calm_since = None
            elif entry.state == "pending":
                self.findings.remove(entry)
            elif now - (calm_since := entry.calm_since or now) >= rule.resolve_after:
                entry.state, entry.ended_at = "resolved", calm_since
            else:
                entry.calm_since = calm_since
        for symptom in (each for each in seen.values() if not each.is_dropped):
            if (known := own.get(symptom.subject)) is None:
                known = Entry(
                    id=_id(name, pool, symptom.subject), rule=name, severity=rule.severity, since=now, says=""
                )
                known.pool, known.subject, known.state = pool, symptom.subject, "pending"
                self.findings.append(known)
            known.severity, known.link = symptom.severity or rule.severity, str(symptom.link)
            known.says, known.remedy = _cut(symptom.says), _cut(symptom.remedy)
            if now - known.since >= max(rule.after, symptom.after or 0):
                known.state = "open"

    def drop(self, entry: Entry, now: float) -> None:
        if entry.state == "pending":
            self.findings.remove(entry)
        elif entry.state == "open":
            entry.state, entry.ended_at = "dropped", now

    def keep_only(self, watched: Collection[str], now: float) -> None:
        """By `RULE:POOL`. The other rules were switched off, or their pools forgotten."""
        for entry in [each for each in self.findings if f"{each.rule}:{each.pool}" not in watched]:
            self.drop(entry, now)

    def take_ended(self) -> None:
        self.findings = [each for each in self.findings if not each.ended_at]

    def resume(self) -> None:
        """Nothing is known to have lasted while nobody looked."""
        self.findings = [each for each in self.findings if each.state == "open"]
        for each in self.findings:
            each.calm_since = None

    def copies(self) -> list[Finding]:
        return [msgspec.structs.replace(each) for each in self.findings if not each.ended_at]


def _bounded(symptoms: Iterable[Symptom], rule: Rule, known: dict[str, Entry]) -> Iterator[Symptom]:
    """Those that have a finding keep it."""
    wanted = {each.subject: each for each in symptoms if not _is_ignored(each.subject, rule)}
    ordered = sorted(wanted.values(), key=lambda each: (each.subject not in known, each.is_dropped))
    yield from ordered[:MAX_FINDINGS]
    if rest := [each for each in ordered[MAX_FINDINGS:] if not each.is_dropped]:
        says = f"There are {len(rest):,} more like these: {some_of(each.subject for each in rest)}."
        yield rest[0]._replace(subject=OTHERS, says=says, remedy="")


def _is_ignored(subject: str, rule: Rule) -> bool:
    return any(fnmatchcase(subject, pattern) for pattern in rule.ignore)


def _id(rule: str, pool: str, subject: str) -> str:
    """It needs no quotes in a shell. A subject that would is shortened, and told apart by a checksum."""
    if not re.fullmatch(r"[\w.@+-]{0,100}", subject, re.ASCII):
        words = re.findall(r"[a-z0-9]+", subject.lower())[:4]
        subject = "-".join([*(each[:12] for each in words), f"{zlib.crc32(subject.encode()):08x}"])
    return ":".join(filter(None, (rule, pool, subject)))


def _cut(text: str) -> str:
    """One line, whatever an ad or an error had in it."""
    line = re.sub(r"(?<!\.)\.\.(?= |$)", ".", " ".join(text.split()))
    return line if len(line) <= MAX_TEXT else line[: MAX_TEXT - 1] + "…"
