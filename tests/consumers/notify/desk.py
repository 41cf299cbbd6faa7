"""A notifier whose rounds and clock the test turns, on polls that the test stores."""

import threading
from contextlib import closing

import msgspec

from condorbus.common.bus.publisher import Publisher
from condorbus.common.config.loading import load
from condorbus.common.messages.events import Poll
from condorbus.common.system import clock
from condorbus.consumers.health.findings import current_findings
from condorbus.consumers.notify.notifier import Notifier
from condorbus.consumers.store import open_store
from tests.support import index, message


class Desk:
    def __init__(self, cli, monkeypatch):
        self.cli, self.config, self.now = cli, cli.config, clock.now()
        self.down = set()
        """The schedds whose polls fail."""
        self.schedds = ["ap"]
        monkeypatch.setattr(clock, "now", lambda: self.now)

    def configure(self, text):
        self.cli.write_config(text)
        read = load({"config": self.cli.environment["CONDORBUS_CONFIG"]})
        own = {name: getattr(read, name) for name in ("rules", "notify", "page_url", "reports", "timezone")}
        self.config = msgspec.structs.replace(self.cli.config, **own)

    def events(self, kind, rows, pool="p", **more):
        ads = msgspec.to_builtins(list(rows.values()))
        index(self.config, message(ads, kind, self.now, stream="event", pool=pool, keys=list(rows), **more))

    def poll(self, pool="p"):
        polls = [Poll(ad_kind="slot", interval=60)]
        for name in self.schedds:
            failure = {"ok": False, "error": f"schedd {name}: refused"} if name in self.down else {}
            polls += [Poll(ad_kind=kind, scope=name, interval=60, **failure) for kind in ("job", "history")]
        self.events("poll", {f"{each.ad_kind}#{each.scope}": each for each in polls}, pool)

    def round(self, after=0, *, polls=True, in_full=False):
        """Each is a new notifier, as after a restart. Returns the ids of the open findings."""
        self.now += after
        if polls:
            self.poll()
        with closing(Publisher(self.config, threading.Event())) as publisher:
            Notifier(self.config, publisher, threading.Event()).run_once(in_full=in_full)
        return [each.id for each in self.findings()]

    def findings(self):
        with closing(open_store(self.config)) as store:
            store.refresh()
            return current_findings(store)
