"""`import --from`."""

from collections.abc import Callable
from contextlib import closing
from itertools import islice
from urllib.parse import unquote, urlsplit

import msgspec

from condorbus.cli.output.printing import say
from condorbus.cli.output.progress import Progress
from condorbus.common.ads.values import date
from condorbus.common.config.addresses import check_url, without_password
from condorbus.common.config.settings import Access, Config
from condorbus.common.errors import AccessDeniedError, StoppedError, UsageError
from condorbus.common.units import iso
from condorbus.consumers.store.search.foreign import TIME, ForeignIndex
from condorbus.consumers.store.search.transport import Transport
from condorbus.producers.adfiles import Entry, from_json
from condorbus.producers.audit.filespans import FileSpans
from condorbus.producers.service.importer import Importer
from condorbus.producers.state.file import State

EXAMPLE = "http://localhost:9200/htcondor-000001"
STEP = 5000
"""After so many documents the place is saved."""


class _Place(msgspec.Struct):
    """The bus has confirmed all documents before `since`."""

    since: int = 0
    spans: FileSpans = msgspec.field(default_factory=FileSpans)


class Adstash:
    """Raises UsageError or UnavailableError if there is nothing to read at this URL."""

    def __init__(self, config: Config, url: str, access: Access) -> None:
        check_url("--from", url, ("http", "https"), EXAMPLE)
        if not urlsplit(url).path.strip("/"):
            raise UsageError(f"--from names no index; add it to the URL, as in {EXAMPLE}")
        server, _, index = url.rstrip("/").rpartition("/")
        self._config, self._index, self._name = config, unquote(index), without_password(url.rstrip("/"))
        if access.password_file and urlsplit(url).username is None:
            raise UsageError("--password-file needs a user in the URL, as in https://USER@host:9200/INDEX")
        if access.ca_file and urlsplit(url).scheme != "https":
            raise UsageError("--ca-file goes with an https:// URL")
        # The store's login goes to no other server.
        if server == without_password(config.search).rstrip("/") and access == Access():
            server, access = config.search, config.search_access
        try:
            self._transport = Transport(server, access)
            count = ForeignIndex(self._transport, self._index).count()
        except (UsageError, AccessDeniedError) as error:
            if server == config.search:
                raise
            raise type(error)(str(error).replace("search_access.ca_file", "--ca-file")) from error
        if not count:
            raise UsageError(f"{self._name} has no documents of condor_adstash: none has a {TIME}")

    def send(self, importer: Importer, pool: str, is_stopped: Callable[[], bool]) -> int:
        """Goes on where an unfinished import stopped. Returns how many documents could not be read."""
        key = f"import#{self._config.namespace}#{pool}#{self._name}"
        with closing(State(self._config.directory)) as state, closing(self._transport):
            place = state.get(key, _Place) or _Place()
            if place.since:
                say(f"Going on from {iso(place.since)}, where the last import of {self._name} stopped.")
            index = ForeignIndex(self._transport, self._index, place.since)
            hits, done = index.hits(), 0
            with Progress(self._name, index.count()) as progress:
                while part := list(islice(hits, STEP)):
                    entries = (each for at, hit in enumerate(part) for each in from_json(Entry(at, hit)))
                    for problem in importer.read_part(entries, place.spans):
                        if is_stopped():
                            raise StoppedError("stopped; the same command goes on from here")
                        if problem:
                            say(f"{self._name}: {part[problem.line]['_id']}: {problem.reason}")
                        progress.update(done := done + 1, done)
                    importer.flush()
                    place.since = int(date(part[-1].get("_source", {}), TIME) or place.since)
                    state.put(key, place)
            importer.end_file(place.spans)
            # condor_adstash may yet add documents of any time, so the next import reads all.
            state.put(key, _Place())
        return place.spans.problems
