"""`condorbus run` on a real pool, with a mailbox and a webhook, as the tests of the rules watch it."""

import re
import shlex
from contextlib import closing, contextmanager

from condorbus.consumers.health.findings import FINDINGS
from condorbus.consumers.health.freshness import last_polls
from condorbus.consumers.notify.census import KIND, Census
from condorbus.consumers.notify.ledger import Ledger
from condorbus.consumers.store import latest, open_store
from tests.servers.condor import RELEASE, TOOLS
from tests.servers.receivers import Mailbox, Webhook
from tests.servers.server import wait_for

DAEMONS = "COLLECTOR NEGOTIATOR SCHEDD STARTD"
SLEEPER = "executable = /bin/sleep\narguments = 3600\ntransfer_executable = false\nrequest_memory = 64\n"
TIME = r"\d{4}-\d\d-\d\d [\d:]+(?: \w+)?"


@contextmanager
def watched(cli, pool):
    with Mailbox() as mailbox, Webhook() as webhook, closing(open_store(cli.config)) as store:
        service = Service(cli, pool, mailbox, webhook, store)
        try:
            yield service
        finally:
            print(*service.bodies()[1], service.stop(), sep="\n\n")
        assert not re.search("crashed|Traceback|rule_failing|refused a part", service.log)


class Service:
    def __init__(self, cli, pool, mailbox, webhook, store):
        self.cli, self.pool, self.log = cli, pool, ""
        self._mailbox, self._webhook, self._store = mailbox, webhook, store
        self._process, self._expected = None, []

    def start(self, settings="", **after):
        """Or restarts it. The rules that are named open after so many seconds, and resolve at once."""
        self.stop()
        # A poll each second takes over half a core with a search server, so a busy machine would fall behind.
        interval = 1 if self._store.is_embedded else 5
        lines = [
            f"interval = {interval}\nwarmup = 10\npools.p.collectors = ['{self.pool.address}']\n{settings}",
            f"notify.mail.url = '{self._mailbox.url}'\nnotify.hook.url = '{self._webhook.url}'",
            *(f"rules.{name}.after = {each}\nrules.{name}.resolve_after = 0" for name, each in after.items()),
        ]
        self.cli.write_config("\n".join(lines))
        self._process = self.cli.start("run")

    def stop(self):
        if process := self._process:
            process.terminate()
            process.wait()
            self._process, self.log = None, self.log + process.err.read_text()
        return self.log

    def ledger(self):
        log = self._process.err.read_text()
        assert self._process.poll() is None and "crashed" not in log, log
        return latest.get(self._store, FINDINGS, "", "", Ledger) or Ledger()

    def has_polled(self):
        return any(last.poll.ad_kind == "job_event" and last.ok_at for _, last in last_polls(self._store))

    def counted(self, of):
        """The daemons or machines that the last census found."""
        census = latest.get(self._store, KIND, "p", of, Census) or {}
        return {name: each for name, each in census.items() if not each.went_at}

    def judges(self, *rules):
        """Waits until those rules, which run aside, have looked at the pool as it is now."""
        for _ in range(2):
            before = wait_for(lambda: self.ledger().due, "the first round")
            wait_for(
                lambda due=before: all(self.ledger().due[f"{name}:p"] > due[f"{name}:p"] for name in rules),
                f"{rules} to be judged",
            )

    def bodies(self):
        mails = [each.get_body(("plain",)).get_content() for each in self._mailbox.messages]
        return mails, [each["message"] for each in self._webhook.messages]

    def opens(self, sentences):
        """Waits until these are the only findings, pending ones too, and were sent. Returns them by their keys.

        Each key is the beginning of an id, and each value a pattern for all that the finding says.
        """
        self._expected += [(key, "open") for key in sentences]

        def found():
            findings = self.ledger().findings
            own = {key: e for e in findings for key, says in sentences.items() if _is(e, key, says)}
            return self._is_all_told() and len(findings) == len(own) == len(sentences) and [own]

        return self._wait(found)[0]

    def ends(self, *keys, how="resolved"):
        self._expected += [(key, how) for key in keys]
        self._wait(self._is_all_told)

    def is_quiet(self):
        """Nothing is seen, and nothing more was sent."""
        return self.opens({}) == {}

    def _wait(self, condition):
        try:
            return wait_for(condition, f"the messages {self._expected}")
        except AssertionError as error:
            seen = "\n".join(f"{each.id} is {each.state}: {each.says}" for each in self.ledger().findings)
            raise AssertionError(f"{error}, with\n{seen}") from None

    def _is_all_told(self):
        """Fails at the first message that is not expected."""
        lacking = []
        for bodies in self.bodies():
            left = list(self._expected)
            for text, name in re.findall(r"(?s)(.*?)Finding (\S+), since", "\n".join(bodies)):
                state = (
                    "resolved" if "is resolved" in text else "dropped" if "no longer wat" in text else "open"
                )
                meant = [each for each in left if name.startswith(each[0]) and each[1] == state]
                assert meant, f"{name} was sent as {state}: {text}"
                left.remove(meant[0])
            lacking += left
        return not lacking

    def follow(self, finding, *more):
        """Runs the first command in the remedy, and returns what it prints."""
        name, *words = shlex.split(re.findall("`(.*?)`", finding.remedy)[0])
        return self.cli(*words, *more).stdout if name == "condorbus" else self.admin(name, *words, *more)

    def admin(self, name, *words):
        return self.pool.tool(name if (TOOLS / name).exists() else RELEASE / "sbin" / name, *words)

    def shows(self, *sentences, of, but=""):
        """Waits until the timeline's lines about those things match these patterns, one each and in any order."""
        lines = []

        def matches():
            rows = self.cli.json("findings", "--since", "1h")
            lines[:] = [each["says"] for each in rows if each["of"] in of and each["what"] != but]
            counts = [sum(bool(re.fullmatch(says, line)) for line in lines) for says in sentences]
            return counts == [1] * len(lines)

        try:
            wait_for(matches, f"the lines {sentences}")
        except AssertionError as error:
            raise AssertionError(f"{error}, with {lines}") from None


def _is(finding, key, says):
    return finding.id.startswith(key) and finding.state == "open" and re.fullmatch(says, finding.says)
