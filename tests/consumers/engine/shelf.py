"""The same ads in each place that a question can be put to."""

from condorbus.common.ads.derived import Groups
from condorbus.common.ads.kinds import KINDS
from condorbus.consumers.documents.builder import documents
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.engine.terms import split_terms
from condorbus.consumers.reports.query.answer import Answer
from condorbus.consumers.reports.query.question import Question
from condorbus.consumers.store import Put, indices
from tests.support import message


class Shelf:
    """Without a store, the documents are at hand, as those of a file are."""

    def __init__(self, config, store=None):
        self.config, self.store, self.at_hand = config, store, []
        self.fitter = Fitter(store, config.index)

    def add(self, kind, ads, **fields):
        is_record = KINDS[kind].record
        index = indices.records(kind, 0) if is_record else indices.current(kind)
        batch = message(ads, kind, stream="record" if is_record else "snapshot", **fields)
        made = list(documents(batch, self.fitter, Groups(), lambda _: index))
        self.at_hand += made
        if self.store:
            self.store.write([Put(index, f"{each['pool']}#{each['key']}", each) for each in made])
            self.store.refresh()

    def ask(self, kind, *where, **parts):
        """The rows, and the remarks on them."""
        lists = {name: split_terms(parts.pop(name, "")) for name in ("by", "show", "sort", "columns")}
        question = Question(kind=kind, where=where, **lists, **parts)
        at_hand = [] if self.store else [each for each in self.at_hand if each["kind"] == kind]
        answer = Answer(question, self.config, self.store, at_hand, self.fitter.fields)
        return list(answer.rows()), answer.remarks()

    def rows(self, kind, *where, **parts):
        return [tuple(row.values()) for row in self.ask(kind, *where, **parts)[0]]

    def keys(self, kind, *where, **parts):
        return [key for (key,) in self.rows(kind, *where, columns="key", **parts)]
