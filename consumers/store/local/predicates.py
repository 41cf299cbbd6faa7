"""The store's conditions in SQL."""

from datetime import datetime

from condorbus.consumers.store.aggregates import TIME
from condorbus.consumers.store.conditions import AllOf, Condition, Not, Predicate, fold

from . import duck
from .frame import Frame, folded


def passes(frame: Frame, test: Predicate) -> str:
    """Where a document does not pass, it is false or NULL."""
    if isinstance(test, Condition):
        return _holds(frame, test)
    if isinstance(test, Not):
        return f"({passes(frame, test.test)} IS NOT TRUE)"
    return (duck.all_of if isinstance(test, AllOf) else duck.any_of)(
        passes(frame, each) for each in test.tests
    )


def _holds(frame: Frame, condition: Condition) -> str:
    how = condition.operator
    wanted = list(condition.value) if how == "in" else [condition.value]
    if condition.field == TIME.field and how != "exists":
        wanted = [datetime.fromisoformat(each).timestamp() for each in wanted]
    is_text, tests, doubts = all(isinstance(each, str) for each in wanted), [], []
    for form, sql in frame.value(condition.field).items():
        if how == "exists" and form != "json":
            tests.append(f"{sql} IS NOT NULL")
        elif form == "text" and is_text:
            tests.append(_of_text(sql, how, wanted))
        elif form in ("int", "real", "bool") and not is_text and how != "~":
            tests.append(_of_number(f"{sql}::BIGINT" if form == "bool" else sql, how, wanted))
        else:
            doubts.append(f"{sql} IS NOT NULL")
    value = {"bool": duck.any_of(tests)}
    field = condition.field
    return frame.settled(value, doubts, [field], lambda part: condition.holds(part.get(field)))["bool"]


def _of_text(sql: str, how: str, wanted: list[str]) -> str:
    if how in ("is", "in"):
        return duck.among(sql, wanted, "VARCHAR")
    if how not in ("=", "!=", "~"):
        return f"{sql} {how} {duck.literal(wanted[0])}"
    own, other = folded(sql), duck.literal(fold(wanted[0]))
    return f"contains({own}, {other})" if how == "~" else f"{own} {how} {other}"


def _of_number(sql: str, how: str, wanted: list[float]) -> str:
    if how == "in":
        return duck.among(sql, wanted, "BIGINT" if all(type(each) is int for each in wanted) else "DOUBLE")
    return f"{sql} {'=' if how == 'is' else how} {duck.literal(wanted[0] + 0)}"
