"""Real jobs on a test pool, and what their own event log says of them."""

from collections import defaultdict

from tests.servers.condor import RELEASE
from tests.servers.server import wait_for

IN_THE_LOG = {
    "SUBMIT": "submitted",
    "EXECUTE": "started",
    "JOB_EVICTED": "evicted",
    "JOB_HELD": "held",
    "JOB_RELEASED": "released",
    "JOB_SUSPENDED": "suspended",
    "JOB_UNSUSPENDED": "resumed",
    "JOB_TERMINATED": "finished",
    "JOB_ABORTED": "removed",
}
POOL = {
    "daemons": "COLLECTOR NEGOTIATOR SCHEDD STARTD",
    "NUM_CPUS": 16,
    "DAGMAN_USER_LOG_SCAN_INTERVAL": 1,
    "DAGMAN_USE_STRICT": 0,
}
_COMMON = "log = log\ntransfer_executable = false\nrequest_memory = 10\nrequest_disk = 100\n"


class Jobs:
    def __init__(self, pool):
        self.pool = pool
        self.work = pool.directory / "work"

    def submit(self, more="", seconds=3600, queue=1, program="/bin/sleep"):
        return self.pool.submit(
            f"executable = {program}\narguments = {seconds}\n{_COMMON}{more}\nqueue {queue}\n"
        )

    def submit_dag(self, name, *nodes):
        """Each node is a shell command, which may use $RETRY, and is tried twice."""
        lines = []
        for number, command in enumerate(nodes):
            arguments = f"\"-c 'RETRY=$(try); {command}'\""
            (self.work / f"{name}{number}.sub").write_text(
                f"executable = /bin/sh\narguments = {arguments}\n{_COMMON}queue\n"
            )
            lines += [
                f"JOB n{number} {name}{number}.sub",
                f'VARS n{number} try="$(RETRY)"',
                f"RETRY n{number} 1",
            ]
        (self.work / f"{name}.dag").write_text("\n".join(lines) + "\n")
        return self.submit_dag_file(name)

    def submit_dag_file(self, name):
        dagman = RELEASE / "bin/condor_dagman"
        self.pool.tool(
            "condor_submit_dag", "-no_submit", "-dagman", dagman, "-append", "log = log", f"{name}.dag"
        )
        return self.pool.submit((self.work / f"{name}.dag.condor.sub").read_text())

    def log(self):
        """Each job's events in order, with their times."""
        found = defaultdict(list)
        for event in self.pool.htcondor.JobEventLog(str(self.work / "log")).events(0):
            if event.type.name in IN_THE_LOG:
                found[f"{event.cluster}.{event.proc}"].append((IN_THE_LOG[event.type.name], event.timestamp))
        return found

    def reach(self, cluster, event, times=1):
        def count():
            return sum(name == event for name, _ in self.log()[f"{cluster}.0"])

        wait_for(lambda: count() >= times, f"job {cluster} to be {event}")

    def act(self, tool, cluster, event, times=1):
        self.pool.tool(f"condor_{tool}", cluster)
        self.reach(cluster, event, times)

    def status(self, cluster):
        return self.pool.tool("condor_q", "-allusers", cluster, "-af", "JobStatus").strip()

    def drain(self):
        wait_for(lambda: not self.pool.tool("condor_q", "-allusers", "-af", "ClusterId"), "an empty queue")
