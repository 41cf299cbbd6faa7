"""The same ads in each place that a question can be put to."""

import time

from msgspec.structs import replace

from condorbus.common.ads.derived import Groups
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.source import PoolAds
from condorbus.common.config.settings import Config
from condorbus.common.units import parse_zone
from condorbus.consumers.documents.builder import documents
from condorbus.consumers.documents.fitting import Fitter
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.reports.query.question import Query
from condorbus.consumers.reports.summary.question import Summary
from condorbus.consumers.store import Put, indices
from condorbus.consumers.store.local.segments import Segments
from tests.support import message


class Shelf:
    """Without a store, the documents are at hand, as those of a file are."""

    origin = "file"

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
            if len(made) > 1:
                self.store.seal()

    def ask(self, kind, *where, **parts):
        """The rows, and the remarks on them."""
        result, _ = self.page(kind, *where, **parts)
        # Nothing here says what time its records are of.
        return result.rows, result.remarks[len(result.doubts) :]

    def page(self, kind, *where, after=(), **parts):
        data = Dataset(self.config, self.store, None if self.store else self, parts.pop("pools", ()))
        data.zone = parse_zone(parts.pop("timezone", "UTC"))
        if not self.store:
            data._fitter = self.fitter
            data._at_hand[kind] = Segments().plus(ad for ad in self.at_hand if ad["kind"] == kind)
            data.load = lambda *_: None
        return replace(Query.of(kind=kind, where=where, **parts), after=after).page(data)

    def rows(self, kind, *where, **parts):
        return [tuple(row.values()) for row in self.ask(kind, *where, **parts)[0]]

    def keys(self, kind, *where, **parts):
        return [key for (key,) in self.rows(kind, *where, columns="key", **parts)]


def history_of(jobs, by):
    """The rows of `summary --history`."""

    class File:
        origin, pools = "file", ("p",)

        def read(self, pool, kind, *_):
            ads = jobs if kind == "history" else []
            keys = list(map(str, range(len(ads))))
            return PoolAds(
                pool=pool, kind=kind, ads=ads, keys=keys, scopes=[""] * len(ads), observed_at=time.time()
            )

    return Summary(history=True, by=tuple(by), with_totals=True).answer(Dataset(Config(), None, File())).rows
