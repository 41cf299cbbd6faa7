"""Makes a function of a tree, which gives the tree's value in a document."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any

from condorbus.common.ads.values import Ad
from condorbus.common.classad import language, sandbox
from condorbus.common.classad.budget import BUDGETS, Budget
from condorbus.common.classad.matching import has_expression, restored
from condorbus.common.classad.raw import expression, names_in, quoted, reachable, unparse
from condorbus.common.errors import TooCostlyError, UsageError
from condorbus.common.system import clock
from condorbus.consumers.store.aggregates import TIME, to_cell

from .operators import BINARY, ERROR, UNARY, truth
from .tree import Node, as_classad, walk
from .vocabulary import Vocabulary

log = logging.getLogger(__name__)
Value = Callable[[Ad], Any]
SECONDS = 5
"""For one expression in one ad."""
_MAX_CACHED = 2000
_WHOLE_AD = {"my", "self", "root", "toplevel"}


class Evaluation:
    """Functions, and attributes that a document has only as an expression, are left to `classad2`."""

    def __init__(self, tree: Node, vocabulary: Vocabulary) -> None:
        self.tree, self._vocabulary = tree, vocabulary
        self.value = self._function(tree)
        # A name that a nested ad lacks is looked for in the ad around it.
        names = [vocabulary.spelt(each.value) for each in walk(tree) if each.op in ("name", "select")]
        self.fields = tuple(dict.fromkeys(f for name in names for f in (name, *vocabulary.stand_ins(name))))
        """What it needs of a document, unless `needs_whole` says otherwise."""
        self._expressions = [
            (name.removesuffix("_EXPR"), name) for name in self.fields if name.endswith("_EXPR")
        ]
        self.is_unbounded = any(_reaches_anything(each, vocabulary) for each in walk(tree))
        self.may_need_whole = self.is_unbounded or bool(self._expressions)

    def needs_whole(self, part: Ad) -> bool:
        for name, text in self._expressions:
            if text in part and name not in part:
                return True
        return self.is_unbounded

    def _function(self, node: Node) -> Value:
        if node.op == "value":
            value = node.value
            return lambda _: value
        if node.op == "name":
            return self._attribute(node.value)
        if node.op in ("call", "ad") or (node.op in ("select", "[]") and node.parts[0].op == "ad"):
            return self._by_classad2(as_classad(node), node)
        if node.op == "has" and node.parts[0].op == "name":
            return lambda document: UNARY["has"](self._vocabulary.value(document, node.parts[0].value))
        parts = list(map(self._function, node.parts))
        if node.op == "list":
            return lambda document: [part(document) for part in parts]
        if node.op in ("&&", "||"):
            return _logical(parts, decisive=node.op == "||")
        first, last = parts[0], parts[-1]
        match node.op:
            case "?":
                return _choice(*parts)
            case "?:":
                return lambda document: last(document) if (found := first(document)) is None else found
            case "select":
                return lambda document: self._select(first(document), node.value, document)
            case "[]":
                return lambda document: self._subscript(first(document), last(document), document)
        if len(parts) == 1:
            unary = UNARY[node.op]
            return lambda document: unary(first(document))
        binary = BINARY[node.op]
        return lambda document: binary(first(document), last(document))

    def _attribute(self, name: str) -> Value:
        vocabulary = self._vocabulary
        if name == "@timestamp":
            return lambda document: to_cell(document.get(name), TIME)
        if not (stand_ins := vocabulary.stand_ins(name)) and not vocabulary.may_be_spelt_otherwise(name):
            return lambda document: document.get(name)
        by_classad2 = self._by_classad2(quoted(name), Node("name", (), name))
        text = next((each for each in stand_ins if each.endswith("_EXPR")), "")

        def value(document: Ad) -> Any:
            found = vocabulary.value(document, name)
            return by_classad2(document) if found is None and text in document else found

        return value

    def _subscript(self, whole: Any, place: Any, document: Ad) -> Any:
        is_name = type(whole) is dict and type(place) is str
        return self._select(whole, place, document) if is_name else BINARY["[]"](whole, place)

    def _select(self, whole: Any, name: str, document: Ad) -> Any:
        if type(whole) is list:
            return [self._select(item, name, document) for item in whole]
        if type(whole) is not dict:
            return None if whole is None else ERROR
        nested = {each.lower(): value for each, value in whole.items()}
        if (found := nested.get(name.lower())) is not None or f"{name.lower()}_expr" in nested:
            return found
        return self._vocabulary.value(document, self._vocabulary.spelt(name))

    def _by_classad2(self, text: str, node: Node) -> Value:
        names = [each.value.lower() for each in walk(node) if each.op in ("name", "select")]
        is_unbounded = any(_reaches_anything(each, self._vocabulary) for each in walk(node))

        def value(document: Ad) -> Any:
            inputs = self._inputs(document, [*names, *map(str.lower, document)] if is_unbounded else names)
            # An expression in the ad may be what takes so long, and its owner must not stop everyone's queries.
            is_ours = not any(map(has_expression, inputs.values()))
            try:
                is_error, found = _outcome(
                    text, unparse(inputs), Budget(SECONDS) if is_ours else BUDGETS.of(document)
                )
            except TooCostlyError as error:
                if is_ours:
                    raise UsageError(
                        f"{text[:80]} took over {SECONDS} s or too much memory for one ad, and was stopped"
                    ) from error
                _warn_once(text[:80], str(document.get("Owner") or document.get("pool")))
                return ERROR
            return ERROR if is_error else found

        return value

    def _inputs(self, document: Ad, names: Sequence[str]) -> Ad:
        """These attributes and all that they lead to, as a raw ad."""
        vocabulary, inputs = self._vocabulary, Ad()

        def read(name: str) -> Iterable[str]:
            spelt = vocabulary.spelt(name)
            value = (
                to_cell(document.get(spelt), TIME)
                if name == TIME.field
                else vocabulary.value(document, spelt)
            )
            texts = [
                document[each]
                for each in vocabulary.stand_ins(spelt)
                if each.endswith("_EXPR") and each in document
            ]
            if value is None and texts and isinstance(texts[0], str):
                inputs[name] = expression(texts[0])
                return names_in(texts[0].lower())
            if value is not None:
                inputs[name] = restored(value) if isinstance(value, dict) else value
            return set()

        reachable(names, read)
        return inputs


def _outcome(text: str, ad: str, budget: Budget) -> tuple[bool, Any]:
    """Many ads give the same inputs. An answer is kept for a second, since it may depend on the clock."""
    known = _outcomes_of(int(clock.now())) if len(ad) <= _MAX_CACHED else {}
    if (text, ad) not in known:
        known[text, ad] = sandbox.run(partial(language.outcome, text), ad, budget)
    return known[text, ad]


@lru_cache(maxsize=1)
def _outcomes_of(_second: int) -> dict[tuple[str, str], tuple[bool, Any]]:
    return {}


@lru_cache(maxsize=1000)
def _warn_once(text: str, whose: str) -> None:
    log.warning("%s takes too long to work out for some ads of %s, and counts as an error there", text, whose)


def _reaches_anything(node: Node, vocabulary: Vocabulary) -> bool:
    if node.op == "call":
        return str(node.value).lower().startswith(("eval", "countmatches"))
    if node.op == "[]":
        return type(node.parts[1].value) is not int
    return node.op == "name" and (
        node.value.lower() in _WHOLE_AD or vocabulary.may_be_spelt_otherwise(node.value)
    )


def _logical(parts: Sequence[Value], *, decisive: bool) -> Value:
    """From the left, until one part decides or is an error."""

    def value(document: Ad) -> Any:
        result: bool | None = not decisive
        for part in parts:
            found = truth(part(document))
            if found is decisive or found is ERROR:
                return found
            if found is None:
                result = None
        return result

    return value


def _choice(test: Value, if_true: Value, if_false: Value) -> Value:
    def value(document: Ad) -> Any:
        found = truth(test(document))
        return (if_true if found else if_false)(document) if type(found) is bool else found

    return value
