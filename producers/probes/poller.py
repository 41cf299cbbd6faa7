"""Publishes the findings of a check in the config."""

import msgspec

from condorbus.common.config.settings import Check
from condorbus.common.messages.events import Poll
from condorbus.producers.pollers.base import Context, Poller
from condorbus.producers.sources.livepools import LivePools

from .gather import check_collectors, check_pool


class CheckPoller(Poller):
    def __init__(self, context: Context, pool: str, name: str, check: Check) -> None:
        super().__init__(context, pool, "check", check.interval, name)
        self._check = check
        self._pools = LivePools(context.config, context.workers)

    def poll(self, observed_at: float, report: Poll) -> None:
        findings = check_collectors(self._pools, self.pool) + check_pool(self._pools, self.pool, self._check)
        wrong = [finding for finding in findings if finding.status != "OK"]
        report.error = "; ".join(f"{each.status} {each.check}: {each.detail}" for each in wrong)
        rows = {
            f"{self.scope}#{each.check}": {"scope": self.scope, "ok": each.status == "OK"}
            | msgspec.structs.asdict(each)
            for each in findings
        }
        self.context.publisher.publish_rows(self.header("event", observed_at), rows)
