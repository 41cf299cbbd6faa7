"""Collects the ads of saved files for one-shot commands, which need no bus and no store."""

import marshal
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import msgspec

from condorbus.common.ads.kinds import KINDS, Kind
from condorbus.common.ads.source import PoolAds
from condorbus.common.classad import matching
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, UsageError
from condorbus.common.system import clock
from condorbus.producers.adfiles import Entry, Problem, read_ads
from condorbus.producers.convert.secrets.quotes import with_quoted

from .files import FilePage, Files


class SavedAds:
    """Files, read as `import` reads them. `problems` says which ads could not be.

    The ads of daemons are large and cannot fail to convert, so only those that are asked for are converted.
    """

    origin = "file"

    def __init__(self, config: Config, files: Sequence[str], pool: str, unwanted: Sequence[str] = ()) -> None:
        self.pools, self._secrets = [pool], config.secrets
        self.problems: list[str] = []
        self._of_jobs: defaultdict[str, list[FilePage]] = defaultdict(list)
        self._of_daemons: defaultdict[str, list[bytes]] = defaultdict(list)
        """The `raw` and `document` of each, packed, since that takes a third of the memory."""
        # A report can count a slot that has no name.
        self._files = Files(config.secrets, keep_nameless=True)
        for name in files:
            try:
                with Path("/dev/stdin" if name == "-" else name).open("rb") as file:
                    entries = self._files.identified(read_ads(file, unwanted))
                    for found in self._files.pages(self._without_daemons(entries)):
                        if isinstance(found, Problem):
                            self.problems.append(f"{name}:{found.line}: {found.reason}")
                        elif found:
                            found.ad = {}
                            self._of_jobs[found.kind.name].append(found)
            except OSError as error:
                raise UsageError(f"cannot read {name}: {error.strerror}") from error
        if self.problems and not (self._of_jobs or self._of_daemons):
            raise CondorbusError(self.problems[0])

    def read(self, pool: str, kind: str, attributes: Sequence[str] = (), constraint: str = "") -> PoolAds:
        doubt = f"{len(self.problems)} ads could not be read" if self.problems else ""
        found = PoolAds(pool=pool, kind=kind, ads=[], observed_at=clock.now(), doubt=doubt)
        names = (*KINDS[kind].key, *attributes) if attributes else ()
        narrowed, needed = matching.Narrower(names), matching.Narrower(with_quoted(names, self._secrets))
        held = self._of_daemons[kind]
        chosen = self._chosen(held, KINDS[kind], constraint) if constraint else held
        entries = (_unpacked(each, KINDS[kind]) for each in chosen)
        pages = self._converted(each._replace(raw=needed(each.raw)) for each in entries)
        for (key, schedd), body in sorted(_bodies(chain(self._of_jobs[kind], pages)).items()):
            ad = msgspec.json.decode(body)
            if held or not constraint or matching.holds(constraint, ad):
                found.add(key, schedd, narrowed(ad))
        return found

    def _without_daemons(self, entries: Iterator[Entry | Problem | None]) -> Iterator[Entry | Problem | None]:
        for entry in entries:
            if isinstance(entry, Entry) and entry.kind and entry.kind.family != "job":
                self._of_daemons[entry.kind.name].append(marshal.dumps((entry.raw, entry.document)))
            else:
                yield entry

    def _chosen(self, held: list[bytes], kind: Kind, constraint: str) -> Iterator[bytes]:
        """The last ad with each key, if it meets the constraint. Only what that takes is converted."""
        narrowed = matching.Narrower((*kind.key, *matching.names_in(constraint)))
        entries = (_unpacked(each, kind) for each in held)
        parts = self._converted(each._replace(raw=narrowed(each.raw)) for each in entries)
        last = {page.items[0].key: (each, page.items[0].body) for each, page in zip(held, parts, strict=True)}
        return (each for each, part in last.values() if matching.holds(constraint, msgspec.json.decode(part)))

    def _converted(self, entries: Iterable[Entry]) -> Iterator[FilePage]:
        return (page for page in self._files.pages(entries) if isinstance(page, FilePage))


def _unpacked(packed: bytes, kind: Kind) -> Entry:
    raw, document = marshal.loads(packed)
    return Entry(0, raw, document=document, kind=kind)


def _bodies(pages: Iterable[FilePage]) -> dict[tuple[str, str], bytes]:
    """By key and scope. As in the store, the first record with a key stays, and the last live ad."""
    bodies: dict[tuple[str, str], bytes] = {}
    for page in pages:
        scope = "" if page.kind.record else page.schedd
        for item in page.items:
            if not page.kind.record or (item.key, scope) not in bodies:
                bodies[item.key, scope] = item.body
    return bodies
