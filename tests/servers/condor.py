import os
import subprocess
from contextlib import suppress

import pytest

from .install import HOME
from .server import Server, require, unprivileged, wait_for

RELEASE = HOME / "daemons/usr"
TOOLS = HOME / "tools/bin"
_UPDATES = {
    "Machine": "STARTD_AD",
    "StartD": "STARTD_AD",
    "Scheduler": "SCHEDD_AD",
    "DaemonMaster": "MASTER_AD",
    "Collector": "COLLECTOR_AD",
    "Negotiator": "NEGOTIATOR_AD",
    "HAD": "HAD_AD",
    "Submitter": "SUBMITTOR_AD",
    "Accounting": "ACCOUNTING_AD",
}


class Condor(Server):
    """A personal pool. By default it is a collector alone, which contacts none of the hosts in its ads."""

    def __init__(self, daemons="COLLECTOR", **settings):
        require("tools", "daemons")
        self.htcondor = pytest.importorskip("htcondor2")
        self.classad = pytest.importorskip("classad2")
        super().__init__()
        self.address = f"127.0.0.1:{self.port}"
        self.config = self.directory / "condor_config"
        self.spool = self.directory / "spool"
        for name in ("log", "spool", "execute", "lock", "run", "work"):
            (self.directory / name).mkdir()
        self.settings = {
            "RELEASE_DIR": RELEASE,
            "LIBEXEC": RELEASE / "libexec/condor",
            "LOCAL_DIR": self.directory,
            "LOCK": self.directory / "lock",
            "RUN": self.directory / "run",
            "DAEMON_LIST": f"MASTER {daemons}",
            "CONDOR_HOST": "127.0.0.1",
            "COLLECTOR_HOST": self.address,
            "NETWORK_HOSTNAME": "localhost",
            "NETWORK_INTERFACE": "127.0.0.1",
            "SEC_DEFAULT_AUTHENTICATION_METHODS": "FS, CLAIMTOBE",
            "SEC_USE_FAMILY_SESSION": "false",
            "MAIL": "/bin/true",
            "NUM_CPUS": 8,
            "MEMORY": 8192,
            "JOB_EPOCH_HISTORY": self.spool / "epoch_history",
            "STARTD_HISTORY": self.directory / "log/startd_history",
            "MAX_HISTORY_LOG": 2_000_000_000,
            **dict.fromkeys(
                ("BIND_ALL_INTERFACES", "ENABLE_IPV6", "USE_SHARED_PORT", "RUNBENCHMARKS"), "false"
            ),
            **dict.fromkeys(("CONDOR_DEVELOPERS", "CONDOR_DEVELOPERS_COLLECTOR"), "NONE"),
            **{f"SEC_DEFAULT_{name}": "OPTIONAL" for name in ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY")},
            **{f"ALLOW_{name}": "*" for name in ("READ", "WRITE", "DAEMON", "NEGOTIATOR", "ADMINISTRATOR")},
            **{f"{name}_INTERVAL": 2 for name in ("UPDATE", "SCHEDD", "NEGOTIATOR", "MASTER_UPDATE")},
            **dict.fromkeys(("NEGOTIATOR_CYCLE_DELAY", "NEGOTIATOR_MIN_INTERVAL", "SCHEDD_MIN_INTERVAL"), 1),
        } | settings

    def start(self):
        lines = (
            f"{name} @=end\n{value}\n@end\n" if "\n" in str(value) else f"{name} = {value}\n"
            for name, value in self.settings.items()
        )
        self.config.write_text("".join(lines))
        self.launch([RELEASE / "sbin/condor_master", "-f"], {"CONDOR_CONFIG": str(self.config)})

    def is_ready(self):
        expected = {
            "COLLECTOR": "Collector",
            "SCHEDD": "Scheduler",
            "STARTD": "Machine",
            "NEGOTIATOR": "Negotiator",
        }
        wanted = {expected[name] for name in self.settings["DAEMON_LIST"].split() if name in expected}
        if "Collector" not in wanted:
            return (self.spool / ".schedd_address").exists()
        with suppress(self.htcondor.HTCondorException):
            return wanted <= {ad["MyType"] for ad in self.query("Any", projection=["MyType"])}
        return False

    def query(self, ad_type, constraint=None, projection=None):
        return self.htcondor.Collector(self.address).query(
            getattr(self.htcondor.AdType, ad_type), constraint, projection
        )

    def version(self):
        return tuple(map(int, self.query("Schedd")[0]["CondorVersion"].split()[1].split(".")))

    def advertise(self, *ads):
        """Takes ClassAds or dictionaries, and returns once the collector has them."""
        ads = [self.classad.ClassAd(ad) if isinstance(ad, dict) else ad for ad in ads]
        batch = os.urandom(4).hex()
        for ad in ads:
            ad.pop("LastHeardFrom", None)
            ad["ClassAdLifetime"] = 86400
            ad.setdefault("MyAddress", "<127.0.0.1:9>")
            ad["TestBatch"] = batch
        for my_type in {ad["MyType"] for ad in ads}:
            same = [ad for ad in ads if ad["MyType"] == my_type]
            self._send(same, f"UPDATE_{_UPDATES.get(my_type, 'AD_GENERIC')}")
        # It may hold more: from the slots of an old startd it makes up that startd's own ad.
        wait_for(lambda: self._count(batch, {ad["MyType"] for ad in ads}) == len(ads), "the ads to arrive")

    def _send(self, ads, command):
        """After a restart, a call fails for each security session that the collector has forgotten."""

        def is_sent():
            with suppress(self.htcondor.HTCondorException):
                self.htcondor.Collector(self.address).advertise(ads, command)
                return True
            return False

        wait_for(is_sent, "the collector to take ads")

    def _count(self, batch, my_types):
        return sum(
            ad["MyType"] in my_types for ad in self.query("Any", f'TestBatch == "{batch}"', ["MyType"])
        )

    def withdraw(self, my_type, name):
        chosen = f'Name == "{name}"'
        query = {"MyType": "Query", "TargetType": my_type, "Requirements": self.classad.ExprTree(chosen)}
        command = f"INVALIDATE_{_UPDATES[my_type]}S"
        self._send([self.classad.ClassAd(query)], command)
        wait_for(lambda: not self.query("Any", f'{chosen} && MyType == "{my_type}"'), "the ad to leave")

    def submit(self, description):
        """Returns the cluster's number."""
        return int(self.tool("condor_submit", "-terse", text=description).split(".")[0])

    def tool(self, name, *arguments, text=""):
        """What one of HTCondor's own tools prints."""
        done = subprocess.run(
            [TOOLS / name, *map(str, arguments)],
            env={"CONDOR_CONFIG": str(self.config), "PATH": os.defpath},
            cwd=self.directory / "work",
            input=text,
            capture_output=True,
            text=True,
            timeout=120,
            **unprivileged(),
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


class TokenCondor(Condor):
    """A pool that signs tokens with `key`. By default it tells nothing to a client without one."""

    DOMAIN = "pool.example.org"

    def __init__(self, key, daemons="COLLECTOR SCHEDD", **settings):
        super().__init__(daemons)
        key_file = self.directory / "signing_key"
        key_file.touch(0o600)
        key_file.write_bytes(key)
        self.settings |= {
            "TRUST_DOMAIN": self.DOMAIN,
            "SEC_TOKEN_POOL_SIGNING_KEY_FILE": key_file,
            "SEC_READ_AUTHENTICATION": "REQUIRED",
            "SEC_READ_AUTHENTICATION_METHODS": "IDTOKENS",
            "SEC_DEFAULT_AUTHENTICATION_METHODS": "FS, CLAIMTOBE, IDTOKENS",
            "TOOL.SEC_CLIENT_AUTHENTICATION": "PREFERRED",
        } | settings

    def token(self, user="reader", *more):
        arguments = ("-identity", f"{user}@{self.DOMAIN}", "-authz", "READ", *more)
        return self.tool("condor_token_create", *arguments).strip()

    def is_ready(self):
        # This process has no token. The tools have the signing key, and make one for themselves.
        with suppress(AssertionError):
            return "Scheduler" in self.tool("condor_status", "-any", "-af", "MyType")
        return False
