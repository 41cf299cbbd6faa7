"""The source for saved files, which `import` and `--ads` both read through."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args

from condorbus.common.ads.jobs import schedd_name
from condorbus.common.ads.kinds import Family, Kind
from condorbus.common.ads.values import Ad, Item, text
from condorbus.common.config.settings import Secrets
from condorbus.common.errors import RejectedError
from condorbus.producers.adfiles import Entry, Problem, read_ads
from condorbus.producers.convert.converter import Converter
from condorbus.producers.convert.identify import kind_of
from condorbus.producers.convert.keys import items_of

from .page import Page

MAX_WAITING = 10_000
"""So many transfer records can come before the first run that names their schedd."""


class FilePage(Page, kw_only=True):
    """The items of one ad, since a file can mix kinds and schedds."""

    kind: Kind
    schedd: str
    lean: bool
    ad: Ad


class _Saved(NamedTuple):
    line: int
    kind: Kind
    ad: Ad
    schedd: str
    lean: bool


class Files:
    """`kind` is that of every ad, and `schedd` that of the jobs that name none. `notes` covers all files."""

    def __init__(
        self, secrets: Secrets, kind: Kind | None = None, schedd: str = "", *, keep_nameless: bool = False
    ) -> None:
        self.notes: Counter[str] = Counter()
        self._kind = kind
        self._schedd = schedd
        self._keep_nameless = keep_nameless
        self._nameless = 0
        self._converters = {family: Converter(family, secrets, self.notes) for family in get_args(Family)}

    def read(self, file: io.BufferedReader) -> Iterator[FilePage | Problem | None]:
        """Yields for each ad: its page, why it could not be read, or None if it is skipped."""
        return self.pages(self.identified(read_ads(file)))

    def identified(self, entries: Iterable[Entry | Problem]) -> Iterator[Entry | Problem | None]:
        """Each entry has its kind, and is not converted yet."""
        return (self._identify(each) if isinstance(each, Entry) else each for each in entries)

    def pages(self, entries: Iterable[Entry | Problem | None]) -> Iterator[FilePage | Problem | None]:
        # A transfer record does not name its schedd, but the runs beside it in the file do.
        neighbour = ""
        waiting: list[_Saved] = []
        for entry in entries:
            saved = self._convert(entry) if isinstance(entry, Entry) else entry
            if not isinstance(saved, _Saved):
                yield saved
                continue
            neighbour = saved.schedd or neighbour
            waiting.append(saved)
            if neighbour or saved.kind.name != "transfer" or len(waiting) > MAX_WAITING:
                yield from (self._page(each, neighbour) for each in waiting)
                waiting.clear()
        yield from (self._page(each, neighbour) for each in waiting)

    def _identify(self, entry: Entry) -> Entry | Problem | None:
        if entry.skipped:
            self.notes[entry.skipped] += 1
        if not entry.raw:
            return None
        try:
            kind = self._kind or entry.kind or kind_of(entry.raw, entry.banner)
        except RejectedError as error:
            return Problem(entry.line, f"the ad cannot be used: {error}")
        if kind is None:
            self.notes["epoch entries that are neither runs nor transfers skipped"] += 1
            return None
        return entry._replace(kind=kind)

    def _convert(self, entry: Entry) -> _Saved:
        kind = entry.kind
        assert kind is not None
        ad = self._converters[kind.family].convert_saved(entry.raw, entry.document)
        schedd = (schedd_name(ad) or self._schedd or entry.schedd) if kind.family == "job" else ""
        return _Saved(entry.line, kind, ad, schedd, lean=(entry.document or {}).get("partial") is True)

    def _page(self, saved: _Saved, neighbour: str) -> FilePage | Problem:
        schedd = neighbour if saved.kind.name == "transfer" else saved.schedd
        try:
            items = self._items(saved.kind, saved.ad, schedd)
        except RejectedError as error:
            return Problem(saved.line, f"the {saved.kind.name} ad cannot be used: {error}")
        return FilePage(items=items, kind=saved.kind, schedd=schedd, lean=saved.lean, ad=saved.ad)

    def _items(self, kind: Kind, ad: Ad, schedd: str) -> list[Item]:
        converter = self._converters[kind.family]
        if kind.name == "transfer" and not schedd and not self._keep_nameless:
            raise RejectedError("nothing in the file names its schedd; say which with `import --schedd`")
        if self._keep_nameless and kind.family != "job" and text(ad, "Name") is None:
            self._nameless += 1
            return [Item(f"#{self._nameless:09}", converter.encode(ad))]
        return items_of(kind, ad, schedd, converter)
