"""From messages to effects: the index, the host map, summaries, and your own services through `subscribe`."""

from condorbus.common.messages.message import Message

from .subscription import Subscription, subscribe

__all__ = ["Message", "Subscription", "subscribe"]
