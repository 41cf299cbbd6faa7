"""Charges each finished job once, in a SQLite file, however often it is killed or a record comes again.

python examples/billing.py bills.sqlite             # finds the bus by CONDORBUS_BROKER, as the commands do
python examples/billing.py bills.sqlite CURSOR      # once, to go on after a MissedError
"""

import sqlite3
import sys

from condorbus.consumers import subscribe

SCHEMA = """
CREATE TABLE IF NOT EXISTS charges (key TEXT PRIMARY KEY, owner TEXT, core_hours REAL);
CREATE TABLE IF NOT EXISTS place (id INTEGER PRIMARY KEY, cursor TEXT);
"""


def main(path: str, cursor: str | None = None) -> None:
    database = sqlite3.connect(path, timeout=60)
    database.executescript(SCHEMA)
    [(saved,)] = database.execute("SELECT max(cursor) FROM place")
    for message in subscribe("record.*.history", name="billing", since="7d", after=cursor or saved):
        charges = [
            (job["key"], job.get("Owner"), job.get("CoreHr", 0))
            for job in message.documents
            if job["CountsAs"] == "job"
        ]
        with database:
            database.executemany("INSERT OR IGNORE INTO charges VALUES (?, ?, ?)", charges)
            database.execute("REPLACE INTO place VALUES (1, ?)", [message.cursor])


if __name__ == "__main__":
    main(*sys.argv[1:3]) if len(sys.argv) > 1 else sys.exit(__doc__)
