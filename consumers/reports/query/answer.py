"""Answers a question, from the store or from documents at hand, and says what could mislead."""

from collections.abc import Iterator, Sequence

from condorbus.common.ads.catalogue import ATTRIBUTES
from condorbus.common.ads.values import Ad
from condorbus.common.classad.raw import quoted, unparse
from condorbus.common.config.settings import Config
from condorbus.common.units import parse_range, parse_time, parse_zone
from condorbus.consumers.documents.fields import Fields
from condorbus.consumers.engine.filter import Filter
from condorbus.consumers.engine.language.vocabulary import Vocabulary
from condorbus.consumers.engine.selection import Selection, within
from condorbus.consumers.health.freshness import last_polls
from condorbus.consumers.store import Store

from . import remarks
from .grouping import Grouping
from .listing import Listing
from .question import Question
from .samples import nearest_samples

_USUAL_ERRORS = "as for a wrong function or argument, or text compared with a number."


class Answer:
    """Raises UsageError for a question that makes no sense."""

    def __init__(
        self,
        question: Question,
        config: Config,
        store: Store | None = None,
        at_hand: Sequence[Ad] = (),
        fields: Fields | None = None,
        *,
        is_whole: bool = False,
    ) -> None:
        """`fields` are those of the documents `at_hand`.

        If it `is_whole`, a list's rows have all their documents' fields beside the columns that were asked for.
        """
        self.question, self._config, self._store = question, config, store
        self.zone = parse_zone(question.timezone)
        self._vocabulary = vocabulary = Vocabulary(question.kind, fields or Fields(store, config.index))
        self.filter = Filter(vocabulary, question.where, question.jobs, self.zone)
        self.shape = (
            Grouping(question, vocabulary, self.zone)
            if question.is_grouped
            else Listing(question, vocabulary, is_whole=is_whole)
        )
        self._times = parse_range(question.since, question.until, self.zone)
        self._of_samples: list[str] = []
        self.has_whole_samples = True
        tests = within(question.pools, *self._times)
        if question.at and store:
            when, period = parse_time(question.at, zone=self.zone), config.index.sample_interval
            test, self._of_samples, self.has_whole_samples = nearest_samples(
                store, question.pattern, when, period, question.pools
            )
            tests.append(test)
        self._selection = Selection(self.filter, tests, store, question.pattern, at_hand)
        self._is_empty = True

    @property
    def asked_about(self) -> list[str]:
        """The attributes that the question names."""
        return list(dict.fromkeys([*self.filter.names, *(term.fields[0] for term in self.shape.terms)]))

    def rows(self) -> Iterator[Ad]:
        self._is_empty = self.question.limit != 0
        for at, row in enumerate(self.shape.rows(self._selection)):
            self._is_empty = isinstance(self.shape, Grouping) and not self.shape.ads
            if at >= self.question.offset:
                yield row

    def total(self) -> int | None:
        """How many rows there are without a limit, once those within it are taken, unless that is costly."""
        return self.shape.groups if isinstance(self.shape, Grouping) else self._selection.count()

    def remarks(self) -> list[str]:
        """Once the rows are taken."""
        question, store, found = self.question, self._store, [*self._of_samples]
        is_gone = question.kind == "job" and question.jobs
        elsewhere = (
            [f"If it has finished, try `condorbus query history {question.jobs[0]}`."] if is_gone else []
        )
        if self._is_empty and self._with("true").is_empty():
            return [remarks.of_no_ads(question, store), *elsewhere]
        if self._is_empty:
            found += ["Nothing matches.", *self.filter.remarks, *elsewhere]
        if self._is_empty and self.filter.errors:
            found.append(f"The query was an error for {self.filter.errors} ads, {_USUAL_ERRORS}")
        found += self._of_pools_left_out()
        grouped_by = [term.fields[0] for term in self.shape.terms] if question.is_grouped else []
        of_lean = self._of_lean_ads()
        for name in self.asked_about:
            why = remarks.why_not_kept(question, self._config, name) if store else ""
            if self._no_ad_has(name, is_likely=self._is_empty or bool(why)):
                may_be_text = name in self.filter.names and not of_lean
                found.append(remarks.of_absent(self._vocabulary, name, why, is_tested=may_be_text))
            elif (self._is_empty or name in grouped_by) and self._is_never_known(name):
                found.append(f"{name} is an expression with no value of its own; its text is in {name}_EXPR.")
        found += of_lean
        if isinstance(self.shape, Grouping):
            found += self.shape.remarks()
        if store and question.is_past and (question.is_grouped or self._is_empty):
            found += remarks.of_gaps(question, store, *self._times)
        return found

    def _of_pools_left_out(self) -> list[str]:
        question, store = self.question, self._store
        pools = set(
            question.pools or (pool for pool, _ in (last_polls(store) if store and question.at else ()))
        )
        what = "sample of that time" if question.at else f"such {question.kind} ads"
        lacking = [
            pool
            for pool in sorted(pools)
            if len(pools) > 1 and self._with(f"pool == {unparse(pool)}").is_empty()
        ]
        return [f"The pool {pool} has no {what}." for pool in lacking]

    def _of_lean_ads(self) -> list[str]:
        if not (
            self._store and (remark := remarks.of_lean_ads(self.question, self._config, self.asked_about))
        ):
            return []
        lean = Filter(self._vocabulary, ["partial == true"], self.question.jobs)
        return [] if self._selection.narrowed_by(lean).is_empty() else [remark]

    def _is_never_known(self, name: str) -> bool:
        is_expression = f"{name}_EXPR" in self._vocabulary.stand_ins(name)
        return is_expression and self._with(f"{quoted(name)} != undefined").is_empty()

    def _no_ad_has(self, name: str, *, is_likely: bool) -> bool:
        """Looking can take a pass over all ads, so it is done only where there is cause."""
        vocabulary = self._vocabulary
        if not vocabulary.is_known(name) and not vocabulary.may_be_spelt_otherwise(name):
            return True
        is_foreign = (
            bool(vocabulary.family) and name.lower() in ATTRIBUTES and not vocabulary.is_catalogued(name)
        )
        names = [name, *vocabulary.stand_ins(name)]
        has_it = " || ".join(f"{quoted(each)} != undefined" for each in names)
        return (is_likely or is_foreign) and self._with(has_it).is_empty()

    def _with(self, where: str) -> Selection:
        return self._selection.narrowed_by(Filter(self._vocabulary, [where]))
