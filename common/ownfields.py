"""The fields of a document that are ours, not its ad's."""

from .catalogue import FieldType


def _typed(**names_by_type: str) -> dict[str, FieldType]:
    return {name: kind for kind, names in names_by_type.items() for name in names.split()}  # type: ignore[misc]


_EVERYWHERE = _typed(date="@timestamp", keyword="pool origin kind key scope", boolean="complete")
OWN_FIELDS = _EVERYWHERE | _typed(
    keyword="digest group site gpu_model ExecutePool Outcome",
    boolean="partial",
    double="WallClockHr CoreHr GpuHr CpuTimeHr CpuEff BadputHr QueueHrs MemoryMB",
)
"""What we add to an ad's document."""
