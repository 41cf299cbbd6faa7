"""A real pool whose matchmaking can be paused, and which knows when it has come to rest."""

from contextlib import suppress

from tests.servers.condor import RELEASE, Condor
from tests.servers.server import wait_for

IDLE, RUNNING = 1, 2
QUIET_CYCLES = 2
SLEEPER = {"executable": "/bin/sleep", "arguments": 7200, "transfer_executable": False, "request_memory": 128}
SETTINGS = {
    # The negotiator goes on with its cycles and its accounting, but is offered only these jobs.
    "NEGOTIATOR_JOB_CONSTRAINT": "Admitted =?= true",
    # Or the schedd would give a freed slot to the next job, unasked.
    "CLAIM_WORKLIFE": 0,
    "MAXJOBRETIREMENTTIME": 7200,
    "MachineMaxVacateTime": 1,
    "MAX_NEGOTIATOR_LOG": 0,
    "NEGOTIATOR_UPDATE_AFTER_CYCLE": True,
    "REVISION": 0,
    "UID_DOMAIN": "localhost",
    **{f"{name}_INTERVAL": 1 for name in ("UPDATE", "SCHEDD", "NEGOTIATOR")},
}


def is_unused(slot):
    """Only the dedicated scheduler, whose jobs have no accounting group here, keeps a claim like that."""
    return (slot["State"], slot["Activity"]) == ("Claimed", "Idle")


class Pool(Condor):
    def __init__(self, scene):
        super().__init__("COLLECTOR NEGOTIATOR SCHEDD STARTD", **SETTINGS | scene.settings)
        self.has_negotiator = True
        self.revision = 0
        if scene.gpus:
            names = [f"GPU-{number}" for number in range(len(scene.gpus))]
            lines = [f'DetectedGPUs="{", ".join(names)}"'] + [
                f'{name.replace("-", "_")}=[id="{name}"; Capability={capability}; GlobalMemoryMb={memory}]'
                for name, (capability, memory) in zip(names, scene.gpus, strict=True)
            ]
            (self.directory / "gpus").write_text("\n".join(lines) + "\n")
            self.settings["MACHINE_RESOURCE_INVENTORY_GPUs"] = f"/bin/cat {self.directory}/gpus"

    def stage(self, scene):
        for user, cores in scene.ceilings.items():
            self.tool("condor_userprio", "-setceiling", user, cores)
        if scene.blockers:
            self.add(scene.blockers)
            self.admit(True)
            self.settle()
            self.admit(False)
        for mishap in scene.mishaps:
            self.befall(mishap)
        self.add(scene.jobs)

    def add(self, jobs):
        """They wait until they are admitted, unless the schedd itself starts them."""
        for job in jobs:
            lines = [f"{name} = {value}" for name, value in (SLEEPER | job).items() if name != "queue"]
            self.submit("\n".join([*lines, f"queue {job.get('queue', 1)}"]))

    def admit(self, is_admitted):
        if self.jobs():
            self.tool("condor_qedit", "-constraint", "true", "Admitted", is_admitted)

    def jobs(self, status=None):
        """Ads by id."""
        schedd = self.htcondor.Schedd(self.query("Schedd")[0])
        ads = schedd.query(f"JobStatus == {status}" if status else "true")
        return {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in ads}

    def slots(self):
        names = "Name MyAddress State Activity Cpus Memory GPUs BackfillSlot AccountingGroup JobId"
        return self.query("Startd", None, [*names.split(), "LastHeardFrom"])

    def configure(self, **settings):
        """Returns once every daemon has the new values."""
        self.settings |= settings
        self.revision += 1
        with self.config.open("a") as file:
            file.writelines(f"{name} = {value}\n" for name, value in settings.items())
            file.write(f"REVISION = {self.revision}\n")
        self.tool(RELEASE / "sbin/condor_reconfig")
        daemons = ["-schedd", "-startd", *["-negotiator"] * self.has_negotiator]
        wait_for(
            lambda: all(
                int(self.tool("condor_config_val", each, "REVISION")) == self.revision for each in daemons
            ),
            "the new settings",
        )

    def switch_negotiator(self, is_on):
        self.tool(RELEASE / f"sbin/condor_{'on' if is_on else 'off'}", "-daemon", "negotiator")
        wait_for(lambda: bool(self.query("Negotiator")) == is_on, "the negotiator")
        self.has_negotiator = is_on

    def befall(self, mishap):
        if mishap == "drain":
            self.tool("condor_drain", "slot1@localhost")
        elif mishap == "curb":
            self.configure(CURB_MATCHMAKING="true")
        else:
            self.switch_negotiator(False)

    def cycle(self):
        """Waits for the schedd and the startd to report anew, and for the negotiator to end a cycle."""
        before = self._counters()
        wait_for(lambda: all(map(int.__ne__, before, self._counters())), "a cycle", pause=0.2)
        # The last ad of a dynamic slot can reach the collector after its withdrawal.
        heard = {ad["Name"]: ad["LastHeardFrom"] for ad in self.slots()}
        for name in heard:
            if "_" in name and heard[name] < heard["slot1@localhost"] - 10:
                self.withdraw("Machine", name)

    def _counters(self):
        schedd = self.query("Schedd", None, ["UpdateSequenceNumber"])[0]
        slot = self.query("Startd", 'Name == "slot1@localhost"', ["UpdateSequenceNumber"])[0]
        counters = [schedd["UpdateSequenceNumber"], slot["UpdateSequenceNumber"]]
        return counters + [self._logged("Finished Negotiation Cycle")] * self.has_negotiator

    def _logged(self, words):
        with suppress(FileNotFoundError):
            return (self.directory / "log/NegotiatorLog").read_text().count(words)
        return 0

    def state(self):
        """All that changes when a job is matched, starts or ends. None while one is on its way."""
        jobs, slots = self.jobs(), self.slots()
        statuses = {name: ad["JobStatus"] for name, ad in jobs.items()}
        placed = {
            ad["ClusterId"] for ad in jobs.values() if ad["JobStatus"] == RUNNING and "RemoteHost" in ad
        }
        busy = {int(ad["JobId"].split(".")[0]) for ad in slots if "JobId" in ad}
        is_moving = any(
            ad["State"] in ("Matched", "Preempting") or (is_unused(ad) and "AccountingGroup" in ad)
            for ad in slots
        )
        if is_moving or placed != busy or set(statuses.values()) - {IDLE, RUNNING}:
            return None
        shapes = sorted((ad["Name"], ad["State"], ad["Activity"], ad["Cpus"]) for ad in slots)
        return statuses, shapes, self._logged("Successfully matched")

    def settle(self):
        """Returns the state, once whole cycles have left it as it was."""
        states = [self.state()]

        def is_quiet():
            self.cycle()
            states.append(self.state())
            return states[-1] and states[-QUIET_CYCLES - 1 :] == [states[-1]] * (QUIET_CYCLES + 1)

        wait_for(is_quiet, "the pool to come to rest", pause=0.01)
        return states[-1]
