"""Turns a job's ad into keyed items. A record's key never depends on who read it, or when."""

from collections import Counter
from collections.abc import Iterator

from condorbus.common.ads.jobs import distinct_key, job_id, record_key, run_number, schedd_name
from condorbus.common.ads.kinds import Kind
from condorbus.common.ads.values import Ad, Item, digest_of, number, text
from condorbus.common.errors import RejectedError

from .converter import Converter
from .identify import TRANSFER_BANNERS

NO_ID = "ads without a job id skipped"
_NO_ID = "it has no GlobalJobId, nor a ClusterId and ProcId"


def job_items(kind: Kind, ad: Ad, schedd: str, converter: Converter) -> list[Item]:
    """One item, or one for each file of a transfer record. Raises RejectedError for an ad with no identity."""
    if kind.name == "transfer":
        files = _transfers(ad, schedd)
        return [Item(distinct_key(kind.name, key, file), converter.encode(file)) for key, file in files]
    key = job_id(ad, schedd)
    if key is None:
        raise RejectedError(_NO_ID)
    if not kind.record:
        # The schedd stamps every answer, which must not make a waiting job look changed.
        waiting = {name: value for name, value in ad.items() if name != "ServerTime"}
        return [Item(key, converter.encode(ad), digest_of(waiting))]
    key = record_key(key, ad) + ("" if kind.name == "history" else f"#{run_number(ad)}")
    return [Item(distinct_key(kind.name, key, ad), converter.encode(ad))]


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
    for direction, file in files or [((text(ad, "TransferClass", "EpochAdType") or "").upper(), {})]:
        key = f"{prefix}#{direction}#{text(file, 'TransferUrl', 'TransferFileName') or ''}"
        yield f"{key}#{attempts[key]}", file | shared | {"TransferClass": direction, "Attempt": attempts[key]}
        attempts[key] += 1
