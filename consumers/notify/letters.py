"""What waits to be sent, and how several such things read as one message."""

from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import shorten
from typing import Literal, NamedTuple

import msgspec

from condorbus.common.ads.measures import DATE
from condorbus.common.ads.readable import counted, readable, some_of
from condorbus.common.config.settings import Config
from condorbus.common.messages.findings import Finding
from condorbus.common.units import brief

MAX_LISTED = 30
MAX_TITLE = 150
Tone = Literal["info", "warning", "critical", "resolved"]


class Letter(msgspec.Struct, omit_defaults=True):
    """Of a finding or a report, or else a text for the owner of some jobs. It has no address, which is a secret."""

    destination: str
    written_at: float
    finding: Finding | None = None
    owner: str = ""
    title: str = ""
    body: str = ""
    report: str = ""
    """Its name. It is built when it is sent, as of `written_at`, which is when it was due."""

    @property
    def sender(self) -> str:
        """The letters of one sender wait for each other."""
        return f"{self.destination}.{self.report}" if self.report else self.destination


class Text(NamedTuple):
    title: str
    body: str
    tone: Tone


class Enclosures(NamedTuple):
    """What a report has beside its text, for the services that can take it."""

    html: str
    csv_files: dict[str, str]


def text_of(letters: Sequence[Letter], config: Config) -> Text:
    """They have one destination and one owner."""
    findings = [each.finding for each in letters if each.finding]
    if not findings:
        more = f", and {len(letters) - 1} more" * (len(letters) > 1)
        return Text(letters[0].title[:MAX_TITLE] + more, "\n\n".join(each.body for each in letters), "info")
    # One that has opened and ended while the destination was down is told once.
    findings = list({(each.id, each.since): each for each in findings}.values())
    findings.sort(key=lambda each: (each.state != "open", -each.rank))
    first, states = findings[0], Counter(each.state for each in findings)
    title = _heading(first)
    if len(findings) > 1:
        counts = ", ".join(
            f"{count} {'opened' if state == 'open' else state}" for state, count in states.items()
        )
        of = some_of((each.pool for each in findings if each.pool), most=3)
        title = f"{_word(first)}: {counted(len(findings), 'finding')}{f' in {of}' * bool(of)}: {counts}"
    parts = ["\n".join(_lines(each, config, len(findings) > 1)) for each in findings[:MAX_LISTED]]
    if rest := findings[MAX_LISTED:]:
        parts.append(
            f"{len(rest):,} more are in `condorbus findings --since {int(min(e.since for e in rest))}`."
        )
    return Text(
        title[:MAX_TITLE], "\n\n".join(parts), first.severity if first.state == "open" else "resolved"
    )


def _word(finding: Finding) -> str:
    return (finding.severity if finding.state == "open" else finding.state).upper()


def _heading(finding: Finding) -> str:
    rule = finding.rule.replace("_", " ") + f" in {finding.pool}" * bool(finding.pool)
    return ": ".join(filter(None, (_word(finding), rule, shorten(finding.subject, 100, placeholder="…"))))


def _lines(finding: Finding, config: Config, has_heading: bool) -> Iterator[str]:
    since = readable(finding.since, DATE, config.zone)
    yield from [_heading(finding)] * has_heading
    if finding.ended_at is None:
        yield from filter(None, (finding.says, finding.remedy))
    else:
        how = "resolved" if finding.state == "resolved" else "no longer watched, and may still be wrong,"
        yield f"This is {how} after {brief(finding.ended_at - finding.since)}. It was: {finding.says}"
    yield from [f"{config.page_url.rstrip('/')}/{finding.link}"] * bool(config.page_url)
    yield f"Finding {finding.id}, since {since}."
