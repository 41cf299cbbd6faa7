"""The search box: a query, or words that a key holds beside simple tests."""

import re
from contextlib import closing

from condorbus.common.ads.kinds import KINDS, Kind
from condorbus.common.ads.values import Ad
from condorbus.common.config.loading import unknown
from condorbus.common.config.settings import Config
from condorbus.common.errors import UsageError
from condorbus.consumers.questions.answer import Answer
from condorbus.consumers.questions.language.meaning import JOB_ID
from condorbus.consumers.questions.language.syntax import parse
from condorbus.consumers.questions.question import Question
from condorbus.consumers.store import Condition, Store
from condorbus.consumers.store.indices import patterns_of

MAX_FOUND = 100
MAX_TEXT = 500
_TERM = re.compile(
    r'(?P<test>@?[\w.]+\s*(?:=[?!]=|[=!<>]=|[=<>~])\s*(?:"[^"]*"|[^\s"]+))|"(?P<quoted>[^"]*)"|(?P<word>\S+)'
)
_OF_A_QUERY = re.compile(r"and|or|not|in|is|isnt|.*[!<>=~()|&].*", re.IGNORECASE)


def find(
    config: Config, store: Store, pools: list[str], kind_name: str, text: str
) -> tuple[list[Ad], list[str]]:
    """One more than `MAX_FOUND` at most, and remarks on them."""
    if len(text) > MAX_TEXT:
        raise UsageError(f"a search may have {MAX_TEXT} characters")
    where = _tests(_kind(kind_name), text)
    question = Question(kind=kind_name, where=where, pools=tuple(pools), limit=MAX_FOUND + 1)
    with closing(Answer(question, config, store)) as answer:
        return list(answer.rows()), answer.remarks()


def open_ad(store: Store, pools: list[str], kind_name: str, pool: str, key: str) -> Ad | None:
    where = [Condition("pool", "is", pool), Condition("key", "is", key)]
    pattern = patterns_of(_kind(kind_name))[0]
    return None if pools and pool not in pools else next(store.search(pattern, where, limit=1), None)


def _tests(kind: Kind, text: str) -> tuple[str, ...]:
    terms = list(_TERM.finditer(text))
    if _is_one_query(text, terms):
        return (text,)
    tests = []
    for term in terms:
        if term["test"] or (kind.family == "job" and JOB_ID.fullmatch(term[0])):
            tests.append(term[0])
        else:
            tests += [f'key~"{part}"' for part in (term["quoted"] or term[0]).split('"') if part]
    return tuple(tests)


def _is_one_query(text: str, terms: list[re.Match[str]]) -> bool:
    """Otherwise it is words and simple tests side by side, as in `State=Claimed node7`."""
    if any(_OF_A_QUERY.fullmatch(term["word"] or "") for term in terms):
        return True
    try:
        tree = parse(text)
    except UsageError:
        return False
    has_more_words = tree.op in ("=", "!=") and tree.parts[1].op == "word" and " " in tree.parts[1].value
    return any(term["test"] for term in terms) and not has_more_words


def _kind(name: str) -> Kind:
    if name not in KINDS:
        raise unknown("kind", name, KINDS)
    return KINDS[name]
