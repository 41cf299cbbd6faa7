"""What `rewrite` and `forget` take out of the messages that the bus still has."""

from collections.abc import Callable, Collection

import msgspec

from condorbus.common.ads.derived import end_user
from condorbus.common.ads.jobs import filing_time
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.bus.base import Cleaner
from condorbus.common.errors import RejectedError
from condorbus.common.messages.message import Envelope, Message, decode, encode, only
from condorbus.consumers.state.ownership import Ownership
from condorbus.consumers.store import Store, latest

from .rewrite import key_after, with_texts
from .traces import Traces

Redact = Callable[[Ad], Ad]


def redacting(store: Store, redact: Redact, pools: Collection[str]) -> Cleaner:
    """No `pools` means all."""
    is_chosen = _of_pools(store, pools)

    def change(message: Message) -> Message:
        if pools and not is_chosen(message):
            return message
        has_ads = message.stream in ("snapshot", "change", "record")
        ads = [redact(each) if has_ads else with_texts(each, redact) for each in message.ads]
        keys = [key_after(message.kind, *each) for each in zip(message.keys, message.ads, ads, strict=True)]
        return msgspec.structs.replace(
            message, ads=ads, keys=keys, factories=list(map(redact, message.factories))
        )

    return _cleaner(change)


def forgetting(store: Store, pool: str, before: float | None) -> Cleaner:
    is_chosen = _of_pools(store, [pool])

    def change(message: Message) -> Message:
        if message.stream != "record" or not is_chosen(message):
            return message
        return only(
            message, [at for at, ad in enumerate(message.ads) if before and filing_time(ad) >= before]
        )

    return _cleaner(change)


def erasing(store: Store, traces: Traces) -> Cleaner:
    """An erased user's jobs that only the bus has are added to the erased ones, which are then to be saved."""
    is_chosen = _of_pools(store, [traces.pool])

    def is_of_user(job: Ad) -> bool:
        return all(map(traces.is_user, {end_user(job), job.get("User") or job.get("Owner")}))

    def change(message: Message) -> Message:
        is_ours = is_chosen(message)
        if message.stream != "event" and message.kind in KINDS and KINDS[message.kind].family == "job":
            traces.erased.add(message.kind, (ad for ad in message.ads if is_ours and is_of_user(ad)))
            factories = [ad for ad in message.factories if not (is_ours and is_of_user(ad))]
            return msgspec.structs.replace(traces.erased.without(message), factories=factories)
        if not is_ours:
            return message
        left = [traces.unnamed(message.kind, ad) for ad in message.ads]
        kept = only(message, [at for at, ad in enumerate(left) if ad is not None])
        return msgspec.structs.replace(kept, ads=[ad for ad in left if ad is not None])

    return _cleaner(change)


def _of_pools(store: Store, pools: Collection[str]) -> Callable[[Message], bool]:
    """Also what was sent under an earlier name, or by another site that reads one of their schedds."""
    formers = {name: at for pool in pools for _, name, at in latest.every(store, "former", float, pool)}
    ownership = Ownership(store, lapse_after=0)
    return lambda message: (
        message.pool in pools
        or message.observed_at < formers.get(message.pool, 0)
        or ownership.resolve(message, read=False).pool in pools
    )


def _cleaner(change: Callable[[Message], Message]) -> Cleaner:
    def clean(envelope: Envelope) -> Envelope | None:
        try:
            old = decode(envelope)
        except RejectedError:
            return None
        new = change(old)
        is_same = (new.ads, new.factories) == (old.ads, old.factories)
        return None if is_same else encode(new, compress=envelope.encoding == "zstd")

    return clean
