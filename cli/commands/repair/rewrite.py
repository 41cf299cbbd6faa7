"""`rewrite`."""

from collections.abc import Callable
from contextlib import closing

from condorbus.cli.options import Options, Output, command
from condorbus.cli.output.printing import say
from condorbus.cli.output.progress import Progress
from condorbus.cli.output.results import print_rows
from condorbus.common.ads.kinds import KINDS
from condorbus.common.ads.values import Ad
from condorbus.common.bus import open_bus
from condorbus.common.bus.base import Erasure
from condorbus.common.config.settings import Secrets
from condorbus.common.messages.topics import LIVE, RECORDS, SUMMARY
from condorbus.consumers.engine.tables import Table
from condorbus.consumers.index.erasure import redacting
from condorbus.consumers.index.rewrite import Rewriter
from condorbus.consumers.store import Store, open_store
from condorbus.consumers.store.conditions import AnyOf, Condition
from condorbus.consumers.store.indices import patterns_of
from condorbus.producers.convert.secrets import redacted
from condorbus.producers.convert.secrets.reasons import Reasons

from .erasing import Yes, erase, is_agreed


@command("rewrite")
def rewrite(options: Options, yes: Yes = False, output: Output = None) -> None:
    """Apply today's redaction and derived fields to what is stored. It can be stopped and run again."""
    config, rows = options.load(), []
    with closing(open_store(config)) as store, closing(open_bus(config)) as bus:
        store.check()
        redact = _redaction(store, config.secrets)
        pools = options.chosen_pools(config)
        erasure = bus.plan_erasure(redacting(store, redact, pools), (RECORDS, LIVE, SUMMARY))
        if erasure.losses and not is_agreed("delete each log that is named above", erasure, yes=yes):
            erasure = Erasure(
                lambda: None, left=[*erasure.left, "the record log has it; answer `y`, or give --yes"]
            )
        rewriter = Rewriter(store, config.index, redact, pools)
        for index, kind in rewriter.indices():
            read = changed = 0
            with Progress(index, store.count(index)) as progress:
                for batch, news in rewriter.rewrite(index, kind):
                    read, changed = read + batch, changed + news
                    progress.update(read, read)
            rows.append((index, read, changed))
        print_rows(output, [Table("", ("index", "documents", "changed"), rows)])
        erase(config, store, erasure)
    if not rows:
        say("Nothing is stored.")


def _redaction(store: Store, secrets: Secrets) -> Callable[[Ad], Ad]:
    held = [AnyOf(tuple(Condition(name, "exists") for name in ("HoldReason", "LastHoldReason")))]
    patterns = (patterns_of(KINDS[kind])[0] for kind in ("job", "history") if secrets.drop)
    reasons = Reasons(redacted(job, secrets) for pattern in patterns for job in store.search(pattern, held))
    return lambda document: reasons.cleaned(redacted(document, secrets))
