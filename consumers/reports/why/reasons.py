"""The causes that `why` can name. Programs rely on these names."""

import msgspec

_BY_VERDICT = {
    "unmatchable": "too_large requirements gpu_property too_few_nodes missed_start",
    "refused": "slot_policy",
    "busy": "no_room drained unavailable",
    "waiting": "none priority deferred not_materialized restart_loop cool_down schedd_limit schedd_overloaded"
    " user_ceiling group_quota concurrency_limit not_tried no_negotiator",
    "unknown": "no_data too_costly grid",
    "held": "held out_of_memory out_of_disk needs_release",
    "running": "running gpu_unused dag_node_held",
    "finished": "succeeded failed removed ended dag_node_failed",
}
VERDICTS = {reason: verdict for verdict, reasons in _BY_VERDICT.items() for reason in reasons.split()}
"""By reason."""
LIMITS = (
    "schedd_limit",
    "schedd_overloaded",
    "user_ceiling",
    "group_quota",
    "concurrency_limit",
    "no_negotiator",
)
"""These keep a job from a slot that it fits."""


class Cause(msgspec.Struct, frozen=True):
    reason: str
    says: str
    advice: tuple[str, ...] = ()
    setting: str | None = None
    """What to change."""
    brief: str = ""
    """For a row of the pool's table, where it stands for the jobs of many needs."""

    def after(self, says: str) -> "Cause":
        return msgspec.structs.replace(self, says=f"{says} {self.says}".strip())

    def plus(self, *advice: str) -> "Cause":
        return msgspec.structs.replace(self, advice=(*self.advice, *advice))


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."
