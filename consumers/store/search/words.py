"""What a search for bare words looks at, and the sub-fields that hold the parts of a text."""

from typing import Any, NamedTuple

# A search that names no field would otherwise go to all of them, which is more than a server allows.
# None may be a number, since Lucene's syntax would then fail on every other word.
DEFAULT_FIELDS = """
    key pool site group gpu_model Name Machine State Activity RemoteOwner Owner ProjectName ScheddName Status
    Outcome Cmd JobBatchName HoldReason.text RemoveReason.text machine hosts error
    job_id ClusterId.keyword GlobalJobId Cmd.name JobBatchName.words HoldReasonName LastHoldReason.text
    VacateReason.text HasFileTransferPluginMethods.items
""".split()  # noqa: SIM905
_LISTS = """
    HasFileTransferPluginMethods AssignedGPUs DetectedGPUs OfflineGPUs ConcurrencyLimits DESIRED_Sites
    TransferInput TransferOutput DAGParentNodeNames CollectorHost EffectiveFlockList CutAttributes
"""

ANALYZERS = {
    "list_items": {"tokenizer": "at_commas", "filter": ["lowercase"]},
    "batch_words": {"tokenizer": "at_commas_and_plus", "filter": ["lowercase"]},
    "base_name": {"char_filter": ["no_folder"], "tokenizer": "at_commas", "filter": ["lowercase"]},
}
ANALYSIS = {
    "char_filter": {"no_folder": {"type": "pattern_replace", "pattern": r"(?s)\A.*[/\\]", "replacement": ""}},
    "tokenizer": {
        "at_commas": {"type": "char_group", "tokenize_on_chars": ["whitespace", ","]},
        # DAGMan names a batch `flow.dag+42`.
        "at_commas_and_plus": {"type": "char_group", "tokenize_on_chars": ["whitespace", ",", "+"]},
    },
    "analyzer": ANALYZERS,
}


class _Parts(NamedTuple):
    name: str
    analyzer: str


_PARTS = {
    "Cmd": _Parts("name", "base_name"),
    "JobBatchName": _Parts("words", "batch_words"),
    **dict.fromkeys(_LISTS.split(), _Parts("items", "list_items")),
}


def sub_fields(name: str, *, has_analyzers: bool = True) -> dict[str, Any]:
    """Analyzers cannot be added to an open index, so one from before them gets the nearest built-in ones."""
    if name == "ClusterId":
        return {"keyword": {"type": "keyword"}}
    if (parts := _PARTS.get(name)) is None:
        return {}
    # A word that is searched for stays in one piece: Kibana would list the jobs that have any of its pieces.
    analyzers = (
        {"analyzer": parts.analyzer, "search_analyzer": "list_items"}
        if has_analyzers
        else {"analyzer": "standard", "search_analyzer": "whitespace", "search_quote_analyzer": "standard"}
    )
    return {parts.name: {"type": "text", "norms": False} | analyzers}
