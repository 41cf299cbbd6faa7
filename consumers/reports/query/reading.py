"""What a query needs of a live pool or of files."""

import re
from collections.abc import Sequence

from condorbus.common.ads.derived import OWN_FIELDS
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.source import AdSource, PoolAds
from condorbus.common.config.settings import Config
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.engine.athand import documents_of, with_groups
from condorbus.consumers.engine.language.tree import conjuncts
from condorbus.consumers.reports.query.answer import Answer
from condorbus.consumers.reports.query.question import Question
from condorbus.consumers.summaries.tallies import SUMMARISED

_ENDING = re.compile(r"(_AD|_STRING|_NUMBER)+$", re.IGNORECASE)
_HEAD = re.compile(r"(\w+)\.")


def what_to_read(question: Question, config: Config, usual: list[str]) -> tuple[Sequence[str], str]:
    """The attributes and the constraint that it needs of a daemon. No attributes mean whole ads.

    `usual` are the columns that are shown where the question names none.
    """
    kind = KINDS[question.kind]
    answer = Answer(question, config)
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
    if kind.family == "job" or {"group", "site", "gpu_model"} & set(wanted):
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


def answer_at_hand(question: Question, config: Config, source: AdSource, found: list[PoolAds]) -> Answer:
    fitter = Fitter(None, config.index)
    made = [made for each in found for made in documents_of(with_groups(source, each), config, fitter)]
    return Answer(question, config, None, made, fitter.fields)
