"""The process that seals. Its arguments are the namespace's folder, and the least number of documents for a file."""

import signal
import sys
from contextlib import closing
from pathlib import Path

from condorbus.common.errors import CondorbusError
from condorbus.common.system.database import Database

from .catalog import FORMAT, SCHEMA
from .files import FOLDER
from .sealing import seal

signal.signal(signal.SIGINT, signal.SIG_DFL)
directory = Path(sys.argv[1])
try:
    with closing(Database(directory / "store.sqlite", FORMAT, SCHEMA, lazy=True)) as database:
        if database.exists():
            seal(database, directory / FOLDER, int(sys.argv[2]))
except CondorbusError as error:
    sys.exit(f"{error}; the records stay safe in store.sqlite")
