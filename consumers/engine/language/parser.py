"""The adapter for `lark`, which reads a query by the rules in `grammar.lark`."""

from functools import cache
from importlib.resources import files
from typing import Any

import lark

from condorbus.common.classad.raw import unescape
from condorbus.common.errors import UsageError

from .tree import Node, constant

_SPELLINGS = {"not": "!", "is": "=?=", "isnt": "=!="}


def tree_of(text: str) -> Node:
    try:
        tree: Any = _parser().parse(text)
    except lark.UnexpectedInput as error:
        is_end = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        raise UsageError(_mistake(text, len(text) if is_end else error.pos_in_stream or 0)) from None
    return _leaf(tree)


def _mistake(text: str, at: int) -> str:
    before, after = text[:at].rstrip()[-40:], text[at:]
    if not after:
        return f"the query ends too soon, after `{before}`" if before else "the query is empty"
    hint = ""
    if after[0] in "\"'" and after.count(after[0]) == 1:
        hint = "; this quote is never closed"
    elif before and (after[0].isalnum() or after[0] == "@"):
        hint = "; join tests with `and` or `or`, and put text in double quotes"
    return f"the query has a mistake at character {at + 1}: `{before} <here> {after[:30]}`{hint}"


@cache
def _parser() -> lark.Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text("utf-8")
    return lark.Lark(grammar, parser="lalr", transformer=_Builder())


def _leaf(found: Node | lark.Token) -> Node:
    if isinstance(found, Node):
        return found
    if found.type == "QUOTED_NAME":
        return Node("quoted name", (), _name(found))
    if found.type == "QUOTED":
        return Node("quoted", (), found[1:-1])
    return Node("word" if found.type in ("TEXT", "ITEM") else found.type.lower(), (), found.strip())


def _name(token: lark.Token) -> str:
    return unescape(token[1:-1]) if token.type == "QUOTED_NAME" else str(token)


def _node(op: str, *parts: Any, value: object = None) -> Node:
    op = "".join(op.lower().split())
    return Node(_SPELLINGS.get(op, op), tuple(map(_leaf, parts)), value)


@lark.v_args(inline=True)
class _Builder(lark.Transformer[lark.Token, Node]):
    """A method for each rule of the grammar."""

    def choice(self, *parts: Any) -> Node:
        return _node("?", *parts)

    def disjunction(self, *parts: Any) -> Node:
        return _node("||", *parts)

    def conjunction(self, *parts: Any) -> Node:
        return _node("&&", *parts)

    def unary(self, op: str, part: Any) -> Node:
        return _node(op, part)

    def binary(self, left: Any, op: str, right: Any) -> Node:
        return _node(op, left, right)

    def among(self, left: Any, negated: str | None, _: str, items: tuple[Any, ...]) -> Node:
        among = _node("||", *(_node("=", left, item) for item in items))
        return _node("!", among) if negated else among

    def items(self, *items: Any) -> tuple[Any, ...]:
        return items

    def select(self, part: Any, name: lark.Token) -> Node:
        return _node("select", part, value=_name(name))

    def absolute(self, name: lark.Token) -> Node:
        return self.select(Node("name", (), "toplevel"), name)

    def subscript(self, *parts: Any) -> Node:
        return _node("[]", *parts)

    def strings(self, *tokens: str) -> Node:
        return constant("".join(unescape(token[1:-1]) for token in tokens))

    def call(self, name: str, *parts: Any) -> Node:
        return _node("call", *parts, value=str(name))

    def list(self, *parts: Any) -> Node:
        return _node("list", *parts)

    def attribute(self, name: lark.Token, part: Any) -> tuple[str, Any]:
        return _name(name), part

    def ad(self, *attributes: tuple[str, Any]) -> Node:
        return _node("ad", *(part for _, part in attributes), value=tuple(name for name, _ in attributes))
