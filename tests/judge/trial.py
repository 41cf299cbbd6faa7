"""Asks `why` about the idle jobs of a pool, watches them, and follows the advice until all have run."""

from collections import Counter

from .advice import PLENTY, follow, is_crowded
from .pool import IDLE

ROUNDS = 12
# How long a job that has nothing in its way may take. Only a wrong answer waits for them all.
PATIENT_CYCLES = 15
VERDICTS = {
    "waiting": "none deferred schedd_limit schedd_overloaded user_ceiling group_quota concurrency_limit "
    "no_negotiator priority restart_loop not_tried",
    "busy": "no_room drained unavailable",
    "refused": "slot_policy",
    "unmatchable": "too_large requirements gpu_property too_few_nodes missed_start",
}
# No job of a pool at rest can have these.
PASSING = ("none", "priority", "not_tried")
RATIONED = ("group_quota", "user_ceiling", "concurrency_limit")
SHOWN = (
    "Name JobUniverse JobStatus JobPrio AccountingGroup RequestCpus RequestMemory RequestGPUs RequireGPUs Project "
    "ConcurrencyLimits DeferralTime MinHosts LastRejMatchReason RemoteHost State Activity Cpus Memory GPUs BackfillSlot"
)


class Trial:
    def __init__(self, pool, cli, dice, is_live):
        self.pool, self.cli, self.dice, self.is_live = pool, cli, dice, is_live
        self.address = ("--pool", f"p={pool.address}")
        self.tally = Counter()
        self.faults = []

    def run(self):
        """Stops at the first round with a wrong answer."""
        followed = {}
        for _ in range(ROUNDS):
            if not (forecast := self.ask()):
                return
            self.check_remedies(followed, forecast)
            self.pool.admit(True)
            standing = self.watch(forecast)
            self.check_forecast(forecast, standing, followed)
            if self.faults or not standing:
                return
            self.pool.admit(False)
            followed = self.follow(standing)
        self.fault(f"jobs still wait after {ROUNDS} rounds of advice", followed)

    def ask(self):
        """The answer for each idle job, about a pool that did not change meanwhile."""
        while True:
            state = self.pool.settle()
            if not (idle := self.pool.jobs(IDLE)):
                return {}
            if not self.is_live:
                self.cli("run", "--once", *self.address)
            one = self.dice.choice(sorted(idle))
            groups, alone, table = self.why("--where", "JobStatus == 1"), self.why(one), self.why()
            slots = self.pool.slots()
            if self.pool.state() == state:
                break
        answers = {job: group for group in groups for job in group["job_ids"]}
        assert set(answers) == set(idle)
        assert sum(group["jobs"] for group in groups) == len(idle)
        if _cause(alone) != _cause(answers[one]):
            self.fault(f"asked about alone, it is {_cause(alone)}", {one: answers[one]})
        for job, answer in answers.items():
            if answer["reason"] not in VERDICTS.get(answer["verdict"], "").split():
                self.fault("that reason does not go with that verdict", {job: answer})
        self.check_totals(table, idle, slots)
        return answers

    def why(self, *arguments):
        return self.cli.json("why", *arguments, *(self.address if self.is_live else ()))

    def watch(self, answers):
        """Gives each job that has nothing in its way time to start. Returns the answers for the rest."""
        awaited = set()
        due = {job for job in answers if answers[job]["reason"] == "none"}
        while True:
            for _ in range(PATIENT_CYCLES):
                if due.isdisjoint(self.pool.jobs(IDLE)):
                    break
                self.pool.cycle()
            awaited |= due
            answers = self.ask()
            if not (due := {job for job in answers if answers[job]["reason"] in PASSING} - awaited):
                return answers

    def check_totals(self, table, idle, slots):
        free = [ad for ad in slots if ad["State"] in ("Unclaimed", "Drained") and not ad.get("BackfillSlot")]
        real = [len(idle), sum(ad["Cpus"] for ad in free), sum(ad.get("GPUs", 0) for ad in free)]
        told = [sum(row[name] or 0 for row in table) for name in ("jobs", "cores", "gpus")]
        self.tally["totals"] += 1
        if told != real:
            self.fault(f"the idle jobs, cores and GPUs are {real}, and the table has {told}: {table}", {})

    def check_remedies(self, followed, answers):
        for job, old in followed.items():
            # A full pool may have filled again, and only the negotiator's next try tells of a limit.
            may_stay = old["reason"] == "concurrency_limit" or (
                is_crowded(old) and any(ad["State"] == "Claimed" for ad in self.pool.slots())
            )
            if job in answers and _cause(answers[job]) == _cause(old) and not may_stay:
                self.fault("the reason stays after its remedy", {job: answers[job]})

    def check_forecast(self, forecast, standing, followed):
        started = set(forecast) - set(standing)
        unsure = self.unsure(forecast, started, followed)
        for job, answer in forecast.items():
            if job in unsure:
                self.tally["not judged"] += 1
            elif (job in started) == (answer["reason"] == "none"):
                self.tally[answer["reason"]] += 1
            elif job in started:
                self.fault("it started", {job: answer})
            else:
                self.fault(f"it did not start, and is now {_cause(standing[job])}", {job: answer})
        for job, answer in standing.items():
            if answer["reason"] in PASSING:
                self.fault("the pool is at rest, and it has not started", {job: answer})
            elif self.is_lifted(answer):
                self.fault("the reason stays after its remedy", {job: answer})

    def unsure(self, forecast, started, followed):
        """The jobs of which nothing was promised."""
        ads = self.pool.jobs()
        reasons = {job: answer["reason"] for job, answer in forecast.items()}
        # A limit is known only from the negotiator's last try, and a remedy may have freed it since.
        is_freed = any(is_crowded(old) or old["reason"] == "concurrency_limit" for old in followed.values())
        unknown = ("not_tried", "concurrency_limit") if is_freed else ("not_tried",)
        untried = {job for job in forecast if reasons[job] in unknown}
        # Cycles follow so closely here that one may not yet see what the one before gave away.
        matched = {job: ads[job].get("LastMatchTime", 0) for job in started}
        first = min(filter(None, matched.values()), default=0)
        untried |= {job for job in started if reasons[job] in RATIONED and matched[job] > first}
        contenders = {job for job in forecast if reasons[job] in PASSING} | untried
        # Who goes first among users, for room or for a quota, is an estimate.
        users = {job: ads[job].get("AccountingGroup", "") for job in forecast}
        losers = {job for job in forecast if reasons[job] == "none"} - started
        winners = {job for job in started if reasons[job] in ("priority", *RATIONED, "schedd_limit")}

        def is_contested(job):
            rivals = {users[other] for other in contenders} - {users[job]}
            if reasons[job] == "group_quota" and not losers:
                return users[job].split(".")[0] in {rival.split(".")[0] for rival in rivals}
            return rivals and (losers or reasons[job] == "priority")

        excused = {job for job in winners if is_contested(job) or (untried and reasons[job] == "priority")}
        return untried | excused | (losers if untried or excused else set())

    def is_lifted(self, answer):
        return answer["reason"] == "concurrency_limit" and self.pool.settings.get(answer["setting"]) == PLENTY

    def follow(self, answers):
        """Running jobs end last, since that would also free the quotas and limits of the others."""
        chosen = {job: each for job, each in answers.items() if not is_crowded(each)} or answers
        crowded = [job for job in chosen if is_crowded(chosen[job])]
        for job, answer in chosen.items():
            if job not in crowded[1:] and not follow(self.pool, job, answer):
                self.fault("it gives nothing to do", {job: answer})
        self.tally.update(f"remedy for {answer['reason']}" for answer in chosen.values())
        return chosen

    def fault(self, what, answers):
        told = [f"{job} {_cause(each)}: {each['says']} {each['advice']}" for job, each in answers.items()]
        jobs = [f"{job} {_shown(ad)}" for job, ad in sorted(self.pool.jobs().items())]
        slots = [_shown(ad) for ad in self.pool.slots()]
        self.faults.append("\n    ".join([what, *told, *([] if self.faults else jobs + sorted(slots))]))


def _cause(answer):
    return answer["verdict"], answer["reason"], answer["setting"]


def _shown(ad):
    return " ".join(f"{name}={ad[name]}" for name in SHOWN.split() if name in ad)
