"""A real collector and schedd whose ads keep changing, and the ledger of what must end up stored."""

import itertools
import threading
import time

from tests.servers.condor import Condor
from tests.servers.server import wait_for
from tests.support import append_history, job, schedd, slot

SLOTS = 60
JOBS = 5
"""The pool has just so many slots and jobs, or one more while a newcomer replaces another."""
MONTH = 31 * 86400
PUNCTUAL = "punctual"
"""The owner of the jobs that are dated when they are written: every tenth, and the first of each burst."""


class Workload:
    def __init__(self, resources, random):
        self.collector = resources.enter_context(Condor())
        self.schedd = resources.enter_context(Condor("SCHEDD", COLLECTOR_HOST=self.collector.address))
        self.history = self.schedd.spool / "history"
        self.schedd_name = wait_for(lambda: self.collector.query("Schedd"), "the schedd")[0]["Name"]
        self.ledger = set()
        self.machines = set()
        """Every schedd's machine that has been advertised."""
        self.away = set()
        """The daemons that cannot be asked now."""
        self._random = random
        self._numbers = itertools.count()
        self._ads = {}
        self._visitors = []
        self._months = 0
        self._ends = []
        self._blurred = set()
        self._writing = threading.Lock()
        self._advertise(*(self._new_slot() for _ in range(SLOTS)))
        self._submit(JOBS)
        self.finish_jobs(10)
        self.began = int(time.time()) + 1
        """Nothing shows that the oldest record's own second is whole."""

    def finish_jobs(self, count):
        with self._writing:
            jobs = [job(100_000 + next(self._numbers)) for _ in range(count)]
            for each in jobs:
                each["CompletionDate"] += self._months * MONTH
            now = int(time.time())
            for each in jobs[::10]:
                each.update(Owner=PUNCTUAL, CompletionDate=now, EnteredCurrentStatus=now)
                self._ends.append(now)
            append_history(self.history, jobs)
            self._blurred.update(range(now + 1, int(time.time()) + 1))
            self.ledger.update(each["GlobalJobId"] for each in jobs)

    def ended(self, since, until):
        """How many punctual jobs ended in that time."""
        with self._writing:
            return sum(since <= each < until for each in self._ends)

    def is_blurred(self, second):
        """Whether it began in the midst of a write, so that a job of the second before was written after it."""
        with self._writing:
            return second in self._blurred

    def begin_month(self):
        """Records from now on need an index that does not exist yet."""
        self._months += 1

    def trickle(self, count, stop):
        """Finishes at least `count` jobs, and goes on slowly until `stop` is set."""
        while not stop.wait(0.25):
            burst = max(1, count // 20)
            self.finish_jobs(burst)
            count -= burst
        self.finish_jobs(max(1, count))

    def churn(self):
        """Slots and jobs come, change and go. Each newcomer is there before another leaves."""
        if "collector" not in self.away:
            slots = [name for name, ad in self._ads.items() if ad["MyType"] == "Machine"]
            leaving, *changing = self._random.sample(slots, 4)
            self._advertise(self._new_slot(), *(slot(name, Memory=next(self._numbers)) for name in changing))
            self._withdraw(leaving)
        # A schedd can hang on a collector that does.
        if self._random.random() < 0.3 and not self.away:
            self._submit(1)
            leaving = self._random.choice(sorted(self.jobs()))
            self.schedd.tool("condor_rm", leaving.split("#")[1])
            wait_for(lambda: leaving not in self.jobs(), "the job to leave")
            self.ledger.add(leaving)

    def change_schedds(self):
        """The last visitor, which the map must now hold, leaves; another arrives."""
        while self._visitors:
            self._withdraw(self._visitors.pop())
        name = f"ap{next(self._numbers)}.example.org"
        self._advertise(schedd(name, "cm.example.org"))
        self._visitors.append(name)
        self.machines.add(name)

    def forget_visitors(self):
        """No daemon can say again what those that have left advertised."""
        self.machines = set(self._visitors)

    def refill(self):
        """As after a collector's restart: for a while it knows only half of the pool."""
        ads = list(self._ads.values())
        self.collector.advertise(*ads[::2])
        time.sleep(2.5)
        self.collector.advertise(*ads[1::2])

    def slots(self):
        """`TestBatch` is in the whole ad only."""
        ads = self.collector.query("Startd", 'MyType == "Machine"', ["Name", "Memory", "TestBatch"])
        return {(ad["Name"], ad["Memory"], ad["TestBatch"]) for ad in ads}

    def jobs(self):
        return set(self.schedd.tool("condor_q", "-af", "GlobalJobId").split())

    def _new_slot(self):
        return slot(f"slot1@node{next(self._numbers)}.example.org")

    def _advertise(self, *ads):
        self._ads |= {ad["Name"]: ad for ad in ads}
        self.collector.advertise(*ads)

    def _withdraw(self, name):
        self.collector.withdraw(self._ads.pop(name)["MyType"], name)

    def _submit(self, count):
        self.schedd.submit(f"executable = /bin/true\nhold = true\nqueue {count}")
