"""`verify --store`."""

from contextlib import closing

from condorbus.cli.output.printing import Format, say
from condorbus.cli.output.progress import Progress
from condorbus.cli.output.results import print_rows
from condorbus.common.ads.measures import DATE
from condorbus.common.config.settings import Config
from condorbus.common.errors import CondorbusError, UsageError
from condorbus.common.system.database import DamagedError
from condorbus.common.system.datadir import holds_data
from condorbus.common.units import iso
from condorbus.consumers.engine.result import Column
from condorbus.consumers.engine.tables import Table
from condorbus.consumers.health.damage import gaps_of
from condorbus.consumers.store import open_store

_COLUMNS = ("index", "lost", Column("from", unit=DATE), Column("to", unit=DATE), "cause")


def verify_store(config: Config, output: Format | None, *, accept: bool) -> None:
    if config.search:
        raise UsageError("--store is for the embedded store; a search server checks its own checksums")
    if not holds_data(config.directory, "store"):
        raise CondorbusError(f"there is no store in {config.directory}")
    with closing(open_store(config)) as store:
        total, done, faults = 0, 0, []
        try:
            total = store.count("*")
        except DamagedError as error:
            faults.append(str(error))
        with Progress("documents", total) as progress:

            def note(count: int) -> None:
                nonlocal done
                progress.update(done := done + count, done)

            faults += store.verify(note)
        lost, total = store.damage(), done
        gaps = [next(gaps_of(each))[1] for each in lost]
        rows = [
            (each.index, each.alive, iso(gap.start), iso(gap.end), each.damage)
            for each, gap in zip(lost, gaps, strict=True)
        ]
        if rows or output:
            print_rows(output, [Table("", _COLUMNS, rows)], zone=config.zone)
        count = sum(each.alive for each in lost)
        if lost and accept:
            store.accept_damage(lost)
            say(f"Accepted the loss of {count:,} documents.")
        elif lost:
            faults.append(f"the store is damaged: {count:,} documents are set aside; {gaps[0].remedy}")
    if faults:
        raise CondorbusError("; ".join(faults))
    if not lost:
        say(f"All {total:,} documents have their checksums.")
