"""`rewrite`."""

from contextlib import closing
from functools import partial

from condorbus.cli.options import Options, Output, command
from condorbus.cli.output import say
from condorbus.cli.progress import Progress
from condorbus.cli.rows import Table, print_rows
from condorbus.consumers.index.rewrite import Rewriter
from condorbus.consumers.store import open_store
from condorbus.producers.convert.secrets import redacted


@command("rewrite")
def rewrite(options: Options, output: Output = None) -> None:
    """Apply today's redaction and derived fields to what is stored. It can be stopped and run again."""
    config, rows = options.load(), []
    with closing(open_store(config)) as store:
        store.check()
        redact = partial(redacted, secrets=config.secrets)
        rewriter = Rewriter(store, config.index, redact, options.chosen_pools(config))
        for index, kind in rewriter.indices():
            read = changed = 0
            with Progress(index, store.count(index)) as progress:
                for batch, news in rewriter.rewrite(index, kind):
                    read, changed = read + batch, changed + news
                    progress.update(read, read)
            rows.append((index, read, changed))
        store.refresh()
        store.erase_deleted()
    print_rows(output, [Table("", ("index", "documents", "changed"), rows)])
    if not rows:
        say("Nothing is stored.")
