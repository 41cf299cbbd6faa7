"""One process's share of the pipeline: its connections, its consumers' threads, and how it stops."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeVar

from condorbus.common.bus import open_bus
from condorbus.common.bus.publisher import Publisher
from condorbus.common.bus.subscriber import Subscriber
from condorbus.common.config.settings import Config
from condorbus.common.errors import AccessDeniedError, CondorbusError, StoppedError, UnavailableError
from condorbus.common.messages.events import Poll
from condorbus.common.messages.topics import Queue, Topic, subscriber_queue
from condorbus.common.system import interpreter
from condorbus.common.system.datadir import holds_data
from condorbus.common.system.retry import outages, persist
from condorbus.common.system.stopping import STOP_SECONDS, stopping_on_signals
from condorbus.consumers.index.upgrade import begin_upgrade, finish_upgrade
from condorbus.consumers.runtime.runner import Handler, Runner
from condorbus.consumers.state.queueowner import QueueOwner, note_broker
from condorbus.consumers.store import Store, open_store

from .roles import NOTIFY, ROLES

if TYPE_CHECKING:
    from condorbus.consumers.export.metrics.gauges import Gauges
    from condorbus.consumers.notify.notifier import Notifier

T = TypeVar("T")
C = TypeVar("C", bound="_Closing")
log = logging.getLogger(__name__)
PATIENCE = 60
"""How long a command that ends by itself sits out an outage."""
REFRESH_SECONDS = 1


class _Closing(Protocol):
    def close(self) -> None: ...


class Pipeline:
    def __init__(self, config: Config, resources: ExitStack, *, forever: bool) -> None:
        self.config = config
        self.stop = threading.Event()
        self.resources = resources
        self._patience = None if forever else PATIENCE
        self._runners: dict[Runner, threading.Thread] = {}
        self._failures: list[BaseException] = []
        self._store: Store | None = None
        self.last_polls: Callable[[], list[tuple[str, float, Poll]]] = list
        """Those of this process's producer, if it has one."""
        self._owner: QueueOwner | None = None
        self._notifier: Notifier | None = None
        self._notifying: list[threading.Thread] = []
        self._is_started = False

    def start(self, roles: Collection[str], *, only_listens: bool = False) -> None:
        if self.config.broker or not only_listens:
            with closing(self._reach(lambda: open_bus(self.config))) as bus:
                self._reach(bus.declare)
        self.publisher = self.open(lambda: Publisher(self.config, self.stop, self._patience))
        self.start_consumers(roles)
        self._is_started = True

    def troubles(self) -> list[str]:
        """What keeps this process from its work. A pool that fails is none of that, nor is standing by."""
        if not self._is_started:
            return outages() or ["starting"]
        found = {*outages(), self.publisher.trouble, "stopping" if self.stop.is_set() else ""}
        return sorted(found - {""})

    def gauges(self) -> "Gauges":
        """This process's own, and with a store those of the whole pipeline."""
        from condorbus.consumers.export.metrics.feeds import read_pipeline
        from condorbus.consumers.export.metrics.gauges import Gauges

        gauges, troubles = Gauges(), self.troubles()
        if self._store is not None and not troubles:
            with suppress(UnavailableError), closing(open_store(self.config)) as store:
                read_pipeline(self.config, store, (), gauges)
        for pool, observed_at, poll in self.last_polls():
            gauges.set_poll(pool, observed_at, poll)
        published, handled = Counter[str](), Counter[str]()
        for key, count in self.publisher.counts().items() if self._is_started else ():
            published[Topic.parse(key).stream] += count
        for runner in list(self._runners):
            handled[f"{self.config.namespace}.{runner.queue.name}"] += runner.handled
        gauges.set_process(not troubles, published, handled)
        return gauges

    def start_consumers(self, roles: Collection[str]) -> None:
        self._confirm_store(roles)
        if "index" in roles:
            self._upgrade(self._open_store())
        if NOTIFY in roles:
            self._start_notifier()
        for role in (each for each in roles if each != NOTIFY):
            queues, make_handler = ROLES[role]
            for queue in queues:
                self.consume(queue, make_handler(self.config, self._open_store(), self.publisher))

    def _start_notifier(self) -> None:
        """A command that ends by itself calls `notify_once`."""
        from condorbus.consumers.notify.notifier import Notifier

        self._notifier = Notifier(self.config, self.publisher, self.stop)
        self._open_store()
        if self._patience is None:
            self._notifying.append(self._aside(NOTIFY, partial(self._reach, self._notifier.run)))

    def notify_once(self, *, in_full: bool = False) -> None:
        if self._notifier:
            self._notifier.run_once(in_full=in_full)

    @contextmanager
    def starting_consumers(self, roles: Sequence[str]) -> Iterator[None]:
        """They start beside the block, which begins once the store is known to answer."""
        self._confirm_store(roles)
        thread = self._aside("start", lambda: self.start_consumers(roles))
        try:
            yield
        finally:
            while thread.is_alive():
                thread.join(0.1)

    def consume(self, source: Queue | Subscriber, handler: Handler) -> Runner:
        runner = Runner(self.config, source, handler, self.stop, self._patience)
        if self._owner and not runner.queue.temporary:
            runner.on_reconnect = self._owner.confirm
        self._runners[runner] = self._aside(runner.queue.name, runner.run)
        return runner

    def listen(self, patterns: tuple[str, ...], handler: Handler, since: float | None = None) -> None:
        """Follow topics from now on, on a queue that leaves with this process, and records `since` then."""
        source = subscriber_queue(patterns) if since is None else Subscriber(patterns, since=since)
        if isinstance(source, Subscriber):
            # A log that is missing, or closed to this account, is no outage to sit out. A bus yet to be made is.
            is_early = not self.config.broker and not holds_data(self.config.directory, "bus")
            with closing(open_bus(self.config)) as bus:
                last = bus.log(source.logs[0]).last
                persist(last, self.stop) if is_early else self._reach(last)
        runner = self.consume(source, handler)
        while not self.stop.is_set() and not runner.listening.wait(0.1):
            pass
        if runner.listening.is_set():
            log.info("Listening to %s", " ".join(patterns))

    def wait(self) -> None:
        """Until asked to stop."""
        # Python does not see a signal that comes just before a wait begins until that wait ends.
        while not self.stop.wait(1):
            pass

    def drain(self, *, seals_all: bool = False) -> None:
        """Wait until everything published so far is stored and searchable, and what is due is sealed."""
        with self._refreshing() as refresh_soon:
            for runner in self._runners:
                runner.drain(refresh_soon)
            for thread in self._runners.values():
                while thread.is_alive() and not self.stop.is_set():
                    thread.join(0.1)
        if self.stop.is_set():
            raise StoppedError("stopped; what was published stays queued for the next consumer")
        if self._store is not None:
            persist(self._store.refresh, self.stop, self._patience)
            self._store.seal(everything=seals_all)
        if any(runner.shared for runner in self._runners):
            log.info(
                "Other consumers share the queues: the data is queued, and they may still be storing it."
            )
        if count := sum(runner.dead_letters for runner in self._runners):
            raise CondorbusError(f"{count} messages could not be stored and went to the dead letters")

    def finish(self) -> None:
        """Stop the consumers, and raise what ended any of them."""
        self.stop.set()
        deadline = time.monotonic() + 2 * STOP_SECONDS
        for thread in (*self._runners.values(), *self._notifying):
            thread.join(max(0, deadline - time.monotonic()))
        if self._failures:
            raise self._failures[0]

    def _aside(self, name: str, work: Callable[[], None]) -> threading.Thread:
        """Its failure stops the pipeline, and `finish` raises it."""

        def run() -> None:
            try:
                with suppress(StoppedError):
                    work()
            except BaseException as error:
                self._failures.append(error)
                self.stop.set()

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread

    @contextmanager
    def _refreshing(self) -> Iterator[Callable[[], None]]:
        """A server refreshes an index on one core, which is best done while the rest is still being stored."""
        due, done = threading.Event(), threading.Event()

        def refresh(store: Store) -> None:
            with suppress(CondorbusError):
                while not done.is_set():
                    due.clear()
                    store.refresh()
                    due.wait(REFRESH_SECONDS)

        if self._store is not None and self.config.search:
            threading.Thread(target=refresh, args=[self._store], name="refresh", daemon=True).start()
        try:
            yield due.set
        finally:
            done.set()

    def _confirm_store(self, roles: Collection[str]) -> None:
        """Before anything is taken from the queues, or published for them."""

        def confirm() -> QueueOwner:
            with closing(open_store(self.config)) as store, closing(open_bus(self.config)) as bus:
                owner = QueueOwner(self.config, store)
                owner.confirm(bus)
                if self.config.broker:
                    note_broker(store, self.config)
                return owner

        if roles and self._owner is None:
            self._owner = self._reach(confirm)

    def _upgrade(self, store: Store) -> None:
        """A service goes on storing meanwhile."""
        work = partial(self._reach, partial(finish_upgrade, store, self.config, self.stop.is_set))
        if self._reach(partial(begin_upgrade, store)):
            self._aside("upgrade", work) if self._patience is None else work()

    def _open_store(self) -> Store:
        store = self.open(lambda: open_store(self.config))
        if self._store is None:
            self._reach(store.prepare)
            self._store = store
        return store

    def open(self, make: Callable[[], C]) -> C:
        """Makes something that needs a server, and closes it with the pipeline."""
        return self.resources.enter_context(closing(self._reach(make)))

    def _reach(self, action: Callable[[], T]) -> T:
        """A service waits for a server that is not up yet. A command fails at once, as does a wrong password."""
        return persist(action, self.stop, None if self._patience is None else 0, unless=(AccessDeniedError,))


@contextmanager
def running(
    config: Config,
    roles: Sequence[str] = (),
    *,
    forever: bool = False,
    listen: str = "",
    only_listens: bool = False,
) -> Iterator[Pipeline]:
    """The pipeline with these consumer roles at work. SIGTERM and Ctrl-C set its `stop`.

    One that `only_listens` creates no data directory.
    """
    interpreter.tune()
    with ExitStack() as resources:
        pipeline = Pipeline(config, resources, forever=forever)
        resources.enter_context(stopping_on_signals(pipeline.stop, 0 if forever else 130))
        if listen:
            from condorbus.consumers.web.vitals import serve_vitals

            resources.enter_context(serve_vitals(listen, pipeline.troubles, pipeline.gauges))
        try:
            pipeline.start(roles, only_listens=only_listens)
            yield pipeline
        finally:
            pipeline.finish()
