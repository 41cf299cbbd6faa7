"""From messages to effects: the index, the host map, summaries, and your own programs: `subscribe` and `query`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .reports.api import query
    from .subscribers.subscription import Message, Subscription, subscribe

__all__ = ["Message", "Subscription", "query", "subscribe"]


def __getattr__(name: str) -> object:
    """Every command imports this package, and few need these."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(
        import_module(".reports.api" if name == "query" else ".subscribers.subscription", __name__), name
    )
