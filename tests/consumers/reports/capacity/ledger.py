"""A store into which a test puts polls and jobs, and whose clock it sets."""

from zoneinfo import ZoneInfo

from condorbus.common.messages.message import Message
from condorbus.common.system import clock
from condorbus.consumers.engine.dataset import Dataset
from condorbus.consumers.reports.capacity.question import Capacity
from condorbus.consumers.reports.capacity.rollups import roll_up
from condorbus.consumers.store import latest
from condorbus.consumers.summaries.current import Summary
from condorbus.consumers.summaries.standing import Standing
from condorbus.consumers.summaries.summariser import summary_puts
from condorbus.consumers.summaries.tallies import summarise
from tests.support import EPOCH, index, job, message

HOUR, DAY = 3600, 86400


def ran(number, start, end, cores=1, **more):
    """A job that ran once, and whose use was not measured."""
    times = dict.fromkeys(("JobStartDate", "JobCurrentStartDate"), start) | {"QDate": start - 10}
    times |= dict.fromkeys(("CompletionDate", "EnteredCurrentStatus"), end)
    times |= dict.fromkeys(("RemoteWallClockTime", "CommittedTime"), end - start)
    return job(number, **times | {"NumJobStarts": 1, "RequestCpus": cores} | more)


def hours_of(row, unit="core"):
    """Those that are not 0, by part."""
    ending = f"_{unit}_hours"
    return {name.removesuffix(ending): each for name, each in row.items() if name.endswith(ending) and each}


class Ledger:
    def __init__(self, config, store, monkeypatch):
        self.config, self.store, self.now = config, store, EPOCH + 200 * DAY
        self._puts = []
        monkeypatch.setattr(clock, "now", lambda: self.now)

    def summary(self, kind, when, rows, interval=None, *, pool="p", complete=True):
        header = Message(stream="summary", pool=pool, kind=kind, observed_at=float(when), complete=complete)
        self._puts += summary_puts(self.store, header, rows, interval)

    def poll(self, when, slots, interval=HOUR, queue=(), places=None, *, pool="p", complete=True):
        """A `queue` of None was not read."""
        self.summary("slots", when, summarise("slot", slots, when), interval, pool=pool, complete=complete)
        self._puts.append(latest.put("summary", pool, "slots", when, Summary(when, [])))
        if queue is not None:
            self.summary("jobs", when, summarise("job", queue, when), pool=pool)
        if places is not None:
            self.summary("reasons", when, Standing(when, True, [], places).summary_rows(), pool=pool)

    def history(self, jobs, pool="p"):
        keys = [each["GlobalJobId"] for each in jobs]
        index(self.config, message(jobs, "history", self.now, stream="record", pool=pool, keys=keys))

    def flush(self):
        if puts := self._puts:
            self._puts = []
            self.store.write(puts, in_order=False)
            self.store.refresh()

    def note_last_poll(self, when=None):
        self.flush()
        when = when or self.now
        self.store.write([latest.put("summary", "p", "slots", when, Summary(when, []))])

    def roll_up(self, last_poll=None):
        self.note_last_poll(last_poll)
        roll_up(self.store, self.config, "p")

    def ask(self, *by, since=EPOCH, until=EPOCH + HOUR, zone="UTC", pools=()):
        self.flush()
        data = Dataset(self.config, self.store, None, pools, ZoneInfo(zone))
        return Capacity(by=by, since=str(since or ""), until=str(until or "")).answer(data)
