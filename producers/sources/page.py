"""What every source yields."""

import msgspec

from condorbus.common.ads.values import Item


class Page(msgspec.Struct, kw_only=True):
    """Some ads of one kind, converted and keyed. A source's own subclass adds what else it has to tell."""

    items: list[Item] = []
    notes: dict[str, int] = {}
    """What was skipped or changed on the way, and how often."""
