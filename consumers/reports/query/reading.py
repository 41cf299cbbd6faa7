"""What a query needs of a live pool or of files."""

import re
from collections.abc import Sequence

from condorbus.common.ads.derived import DERIVED_FIELDS, OWN_FIELDS
from condorbus.common.ads.kinds import KINDS
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.language.tree import conjuncts
from condorbus.consumers.summaries.tallies import SUMMARISED

from .answer import Answer
from .listing import usual_columns
from .options import QueryOptions

_ENDING = re.compile(r"(_AD|_STRING|_NUMBER)+$", re.IGNORECASE)
_HEAD = re.compile(r"(\w+)\.")


def what_to_read(question: QueryOptions, data: Dataset) -> tuple[Sequence[str], str]:
    """The attributes and the constraint that it needs of a daemon. No attributes mean whole ads."""
    usual = usual_columns(question.kind) if question.shown_in else []
    kind = KINDS[question.kind]
    answer = Answer(question, Dataset(data.config, None, zone=data.zone))
    evaluation, tests = answer.filter.evaluation, conjuncts(answer.filter.tree)
    wanted = [*answer.asked_about, *evaluation.fields, *usual, *kind.key]
    attributes = [name for name in wanted if name not in OWN_FIELDS]
    attributes += [base for name in attributes if (base := _ENDING.sub("", name)) != name]
    # To a name that is not known yet, `_AD` has been added for a dot that may also lead into a nested ad.
    attributes += [
        head
        for name in (*question.by, *question.show, *question.sort, *question.columns)
        for head in _HEAD.findall(name)
    ]
    if kind.family == "job" or DERIVED_FIELDS.keys() & set(wanted):
        attributes += kind.needs if kind.family == "job" else SUMMARISED["slot"]
    is_whole = evaluation.is_unbounded or not (usual or question.columns or question.is_grouped)
    # Generic ads come from a search of the whole collector, so it is told which type is wanted.
    types = [
        getattr(test.parts[1].value, "text", test.parts[1].value)
        for test in tests
        if kind.name == "generic"
        and test.op in ("=", "==")
        and [test.parts[0].value, test.parts[1].op] == ["MyType", "value"]
    ]
    constraint = " && ".join(
        f'MyType == "{each}"' for each in types if re.fullmatch(r"\w+", str(each), re.ASCII)
    )
    return () if is_whole else [name for name in attributes if name.isidentifier()], constraint
