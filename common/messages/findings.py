"""What is wrong in a pool, and what else has happened there: the rows of its timeline."""

from typing import Literal, get_args

import msgspec

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
FINDING, HAPPENING = "finding", "happening"
"""Their kinds among the events."""
NO_POOL = "_"
"""Stands in the topic of a finding that is about condorbus as a whole."""


class Finding(msgspec.Struct, kw_only=True):
    """Something that is wrong. It is published when it opens, when it becomes more severe, and when it ends."""

    id: str
    """`RULE:POOL:SUBJECT`, without the parts that are empty. With `since`, it names one occurrence."""
    rule: str
    pool: str = ""
    """Empty where it is about condorbus as a whole."""
    subject: str = ""
    """The schedd, machine, user or cause, where a pool can have several."""
    severity: Severity
    state: Literal["pending", "open", "resolved", "dropped"] = "open"
    """One that is `dropped` is no longer watched, and may still be wrong. One that is `pending` is not published."""
    since: float
    """When it began, in epoch seconds."""
    calm_since: float | None = None
    """Since when its rule no longer sees it. It is resolved if that lasts."""
    ended_at: float | None = None
    says: str
    remedy: str = ""
    link: str = ""
    """The page that shows more, from the top of the site."""
    silenced_until: float | None = None

    @property
    def rank(self) -> int:
        return SEVERITIES.index(self.severity)


class Happening(msgspec.Struct, kw_only=True):
    """A change that need be no fault."""

    time: float
    what: Literal["came", "went", "restarted", "version", "drained", "submitted", "held", "evicted"]
    of: Literal["schedd", "negotiator", "collector", "machine", "glidein", "job"]
    count: int = 1
    names: list[str] = []
    """The first few. For jobs, their users."""
    detail: str = ""
    until: float = 0
