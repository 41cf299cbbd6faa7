"""Each pool's accounting groups, which all consumers learn and share through the store."""

from condorbus.common.ads.derived import Groups
from condorbus.common.messages.message import Message
from condorbus.consumers.store import Store, latest


def stored_groups(store: Store, pool: str) -> Groups:
    return Groups(latest.get(store, "groups", pool, "", dict[str, str]))


def groups_after(store: Store, message: Message) -> Groups:
    """Those of the message's pool, with any that it names."""
    groups = stored_groups(store, message.pool)
    if message.stream != "record" and groups.learn(message.kind, message.ads):
        store.write([latest.put("groups", message.pool, "", message.observed_at, groups.known)])
    return groups
