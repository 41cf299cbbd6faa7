"""Makes a large embedded store from a smaller one, by repeating its sealed files at earlier times and under other ids.

The copies get no keys, so the store is for questions only.
"""

from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from condorbus.common.system.database import Database
from condorbus.consumers.store import indices
from condorbus.consumers.store.embedded.catalog import FORMAT, SCHEMA, Catalog
from condorbus.consumers.store.embedded.files import FOLDER
from condorbus.consumers.store.local import checksums, duck
from condorbus.consumers.store.local.segment import LINE_BITS, Segment

YEAR = 365 * 86400
CLUSTERS = 10_000_000
_AS_SEALED = (
    "FORMAT parquet, COMPRESSION zstd, PARQUET_VERSION v2, WRITE_BLOOM_FILTER false, PRESERVE_ORDER true"
)
_DATES = ("Date", "EnteredCurrentStatus", "RecordTime", "LastVacateTime")


def repeat(directory: Path, times: int) -> None:
    """The copies are spread over a year."""
    folder = directory / FOLDER
    with closing(Database(directory / "store.sqlite", FORMAT, SCHEMA)) as database:
        with database.transaction() as connection:
            files = Catalog(connection).segments("records-*")
        blocks = 10 * max(each.last_block for each in files)
        for turn in range(1, times):
            copies = [_copy(folder, each, turn, turn * (YEAR // times), turn * blocks) for each in files]
            with database.transaction() as connection:
                for each in copies:
                    Catalog(connection).save(each)


def _copy(folder: Path, segment: Segment, turn: int, earlier: int, blocks: int) -> Segment:
    def changed(column: str) -> str:
        (form, _, field), sql = column.split(" ", 2), duck.name(column)
        if form == "int" and field.endswith(_DATES):
            return f"CASE WHEN {sql} > 0 THEN {sql} - {earlier} ELSE {sql} END"
        if field == "@timestamp":
            return f"strftime(epoch_ms(((time - {earlier}) * 1000)::BIGINT), '%Y-%m-%dT%H:%M:%S.%gZ')"
        if form == "text" and field in ("GlobalJobId", "key", "Args", "JobBatchName"):
            return f"{sql} || '{turn}'"
        return f"{sql} + {turn * CLUSTERS}" if field == "ClusterId" else sql

    own = f"entry + {blocks << LINE_BITS} AS entry, id, time - {earlier} AS time, rare"
    shown = ", ".join(f"{changed(each)} AS {duck.name(each)}" for each in segment.columns)
    path = folder / f"{turn}-{segment.file}"
    duck.run(f"COPY (SELECT {own}, {shown} FROM '{folder / segment.file}') TO '{path}' ({_AS_SEALED})")
    return replace(
        segment,
        index=indices.records(segment.index.split("-")[1], segment.since - earlier),
        number=segment.number + blocks,
        last_block=segment.last_block + blocks,
        since=segment.since - earlier,
        until=segment.until - earlier,
        clusters={each + turn * CLUSTERS for each in segment.clusters or ()},
        file=path.name,
        pieces=checksums.pieces_of(path),
    )
