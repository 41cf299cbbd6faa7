"""Turns an ad into keyed items, for every source. A record's key never depends on who read it, or when."""

from collections import Counter
from collections.abc import Collection, Iterator

from condorbus.common.ads.jobs import distinct_key, job_id, record_key, run_number, schedd_name
from condorbus.common.ads.kinds import Kind, daemon_key
from condorbus.common.ads.values import Ad, Item, digest_of, number, text
from condorbus.common.errors import RejectedError

from .converter import Converter
from .identify import TRANSFER_BANNERS

NO_ID = "ads without a job id skipped"
_NO_ID = "it has no GlobalJobId, nor a ClusterId and ProcId"
_MAX_ATTEMPTS = 1000


def items_of(kind: Kind, ad: Ad, schedd: str, converter: Converter, lean: Collection[str] = ()) -> list[Item]:
    """One item, or one for each file of a transfer record. Raises RejectedError for an ad with no identity.

    The digest of a live ad covers only the `lean` attributes, if any are given, in lower case. A lean ad
    and its whole form then share a digest, which tells the indexer that they agree.
    """
    if kind.family != "job":
        if (key := daemon_key(kind, ad)) is None:
            raise RejectedError("it has no Name")
        return [Item(key, converter.encode(ad), _digest(ad, lean))]
    if kind.name == "transfer":
        files = _transfers(ad, schedd)
        return [Item(distinct_key(kind.name, key, file), converter.encode(file)) for key, file in files]
    key = job_id(ad, schedd)
    if key is None:
        raise RejectedError(_NO_ID)
    if not kind.record:
        # The schedd stamps every answer, which must not make a job look changed.
        return [Item(key, converter.encode(ad), _digest(ad | {"ServerTime": None}, lean))]
    key = record_key(key, ad) + ("" if kind.name == "history" else f"#{run_number(ad)}")
    return [Item(distinct_key(kind.name, key, ad), converter.encode(ad))]


def _digest(ad: Ad, lean: Collection[str]) -> str:
    # A daemon spells projected names as they were asked for, so the case is left out.
    lowered = zip(map(str.lower, ad), ad.values(), strict=True)
    return digest_of(
        {name: value for name, value in lowered if name.removesuffix("_expr") in lean} if lean else ad
    )


def _transfers(ad: Ad, schedd: str) -> Iterator[tuple[str, Ad]]:
    cluster, proc = number(ad, "ClusterId"), number(ad, "ProcId")
    if cluster is None or proc is None:
        raise RejectedError(_NO_ID)
    schedd = schedd_name(ad) or schedd
    shared = {name: value for name, value in ad.items() if "pluginresultlist" not in name.lower()}
    shared["ScheddName"] = schedd
    prefix = f"{schedd}#{cluster:.0f}.{proc:.0f}#{run_number(ad)}#{number(ad, 'EpochWriteDate') or 0:.0f}"
    by_lower_name = {name.lower(): value for name, value in ad.items()}
    files = [
        (direction, file)
        for direction in TRANSFER_BANNERS
        if isinstance(results := by_lower_name.get(f"{direction.lower()}pluginresultlist"), list)
        for file in results
        if isinstance(file, dict)
    ]
    attempts: Counter[str] = Counter()
    first = 0
    if not files:
        direction = (text(ad, "TransferClass", "EpochAdType") or "").upper()
        files = [(direction, {})]
        # Our own output has an ad for each attempt at a file, which must get the same key again.
        attempt = number(ad, "Attempt")
        if attempt is not None and 0 <= attempt < _MAX_ATTEMPTS and direction in TRANSFER_BANNERS:
            files, first = [(direction, shared)], int(attempt)
    for direction, file in files:
        key = f"{prefix}#{direction}#{text(file, 'TransferUrl', 'TransferFileName') or ''}"
        attempt = first + attempts[key]
        yield f"{key}#{attempt}", file | shared | {"TransferClass": direction, "Attempt": attempt}
        attempts[key] += 1
