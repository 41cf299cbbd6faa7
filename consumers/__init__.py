"""From messages to effects: the index, the host map, summaries, and your own programs."""

from importlib import import_module
from typing import TYPE_CHECKING

from .reports import QUESTIONS

if TYPE_CHECKING:
    from .reports.api import capacity, findings, nodes, query, report, summary, usage, why
    from .subscribers.subscription import Message, Subscription, subscribe

__all__ = [
    "Message",
    "Subscription",
    "capacity",
    "findings",
    "nodes",
    "query",
    "report",
    "subscribe",
    "summary",
    "usage",
    "why",
]


def __getattr__(name: str) -> object:
    """Every command imports this package, and few need these."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = ".reports.api" if name in QUESTIONS else ".subscribers.subscription"
    return getattr(import_module(module, __name__), name)
