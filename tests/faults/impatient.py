"""condorbus, which does not wait a minute to believe a loss, or an hour to read again, while a round loses records."""

import os
import threading
import time
from pathlib import Path

from condorbus.cli.main import main
from condorbus.consumers.index import audit, storedcounts
from condorbus.producers.pollers import history

WAITS = [(audit, "SETTLE_SECONDS"), (storedcounts, "TRUST_SECONDS"), (history, "REREAD_SECONDS")]


def follow(flag):
    usual = [getattr(*wait) for wait in WAITS]
    while True:
        for wait, seconds in zip(WAITS, usual, strict=True):
            setattr(*wait, 4 if flag.exists() else seconds)
        time.sleep(1)


if __name__ == "__main__":
    threading.Thread(target=follow, args=[Path(os.environ["FAULTS_LOSSY_FLAG"])], daemon=True).start()
    main()
