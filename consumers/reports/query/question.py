"""The declaration of `query`."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.errors import UsageError
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.engine.result import Result
from condorbus.consumers.engine.tables import Block, Remark, table_of

from .answer import Answer
from .listing import usual_columns
from .options import TABLE_ROWS, QueryOptions
from .reading import what_to_read


class Query(QueryOptions, frozen=True, kw_only=True):
    """Find, sort and group ads: the current slots, jobs and daemons, or records such as finished jobs."""

    in_a_pipe: ClassVar[str | None] = "jsonl"

    @property
    def is_live(self) -> bool:
        return not (self.at or self.is_past)

    def for_table(self) -> Self:
        return replace(
            self, limit=TABLE_ROWS if self.limit is None else self.limit, shown_in="table", counts=True
        )

    def answer(self, data: Dataset) -> Result:
        return self.page(data)[0]

    def page(self, data: Dataset) -> tuple[Result, tuple[Any, ...]]:
        """With the sort key of the row before the limit's last, which is there to show that more follow."""
        answer = self._begin(data)
        result = answer.result
        result.rows = list(answer.rows())
        if self.shown_in and not result.columns:
            result.columns = answer.columns(usual_columns(self.kind, answer.asked_about, result.rows))
        return result, answer.sort_key

    def stream(self, data: Dataset) -> tuple[Result, Iterable[Ad]]:
        answer = self._begin(data)
        return answer.result, answer.rows()

    def _begin(self, data: Dataset) -> Answer:
        if data.source:
            if self.at or self.kind not in KINDS:
                what = "samples" if self.at else self.kind.replace("summary", "stored summaries")
                raise UsageError(f"{what} are in the store, not in files of ads")
            data.load(self.kind, *what_to_read(self, data))
        return Answer(self, data)

    def blocks(self, result: Result, *, for_people: bool) -> Iterator[Block]:
        yield table_of(result.when, result.columns, result.rows, result.total_row, self.by)
        if len(result.rows) == self.limit and result.total != self.stop:
            of = "shown, and there may be more" if result.total is None else f"of {result.total}"
            yield Remark(f"{len(result.rows)} {of}; see more with --limit, or all with --format jsonl")
