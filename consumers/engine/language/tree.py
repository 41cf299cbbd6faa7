"""The tree of a query."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from condorbus.common.classad.raw import quoted, unparse

from .operators import ERROR


class Node(NamedTuple):
    """`op` is an operator, or one of these, with what `value` then holds:

    - `value`: the value. `name`: the attribute's field. `select`: the name after the dot.
    - `call`: the function's name. `list`: nothing. `ad`: the names of its parts.
    - Only as parsed, each with its text: `number`, `quantity`, `date`, `word`, `quoted`, `quoted name`.
    """

    op: str
    parts: "tuple[Node, ...]" = ()
    value: Any = None


def constant(value: object) -> Node:
    return Node("value", (), value)


def walk(node: Node) -> Iterator[Node]:
    yield node
    for part in node.parts:
        yield from walk(part)


def conjuncts(node: Node) -> list[Node]:
    """It is true where all of these are."""
    return [each for part in node.parts for each in conjuncts(part)] if node.op == "&&" else [node]


def equalities(node: Node) -> dict[str, int]:
    """Empty unless it is just tests of different attributes against integers, as a job's id is."""
    tests = conjuncts(node)
    found = {
        each.parts[0].value: each.parts[1].value
        for each in tests
        if each.op == "==" and [part.op for part in each.parts] == ["name", "value"]
        if type(each.parts[1].value) is int
    }
    return found if len(found) == len(tests) else {}


def as_classad(node: Node) -> str:
    """The text of a tree that has none of our own tests: `=`, `~` and `has`."""
    parts = list(map(as_classad, node.parts))
    match node.op:
        case "value":
            return "error" if node.value is ERROR else f"({unparse(node.value)})"
        case "name":
            return quoted(node.value)
        case "select":
            return f"{parts[0]}.{quoted(node.value)}"
        case "call":
            return f"{node.value}({', '.join(parts)})"
        case "list":
            return f"{{{', '.join(parts)}}}"
        case "ad":
            return (
                f"[{'; '.join(f'{quoted(n)} = {part}' for n, part in zip(node.value, parts, strict=True))}]"
            )
        case "[]":
            return f"{parts[0]}[{parts[1]}]"
        case "?":
            return f"({parts[0]} ? {parts[1]} : {parts[2]})"
    return f"({node.op}{parts[0]})" if len(parts) == 1 else f"({f' {node.op} '.join(parts)})"
