"""The well-known attributes: one spelling and one type for each, read from `attributes.toml`."""

import tomllib
from importlib import resources
from typing import Literal, NamedTuple

FieldType = Literal["keyword", "text", "long", "double", "boolean", "date", "object"]


class Attribute(NamedTuple):
    name: str
    type: FieldType
    group: str
    """Where it occurs: slot, job or daemon ads, both slots and jobs (match), or any."""


def typed(**names_by_type: str) -> dict[str, FieldType]:
    return {name: kind for kind, names in names_by_type.items() for name in names.split()}  # type: ignore[misc]


def _load() -> dict[str, Attribute]:
    table = tomllib.loads(resources.files(__package__).joinpath("attributes.toml").read_text("utf-8"))
    return {
        name.lower(): Attribute(name, field_type, group)
        for group, by_type in table.items()
        for field_type, names in by_type.items()
        for name in names.split()
    }


ATTRIBUTES = _load()
"""By lower-case name."""


def spelling(name: str) -> str:
    known = ATTRIBUTES.get(name.lower())
    return known.name if known else name
