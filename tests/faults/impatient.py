"""condorbus, which does not wait a minute to believe a loss, or an hour to read again, while a round loses records.

Its indexers seal and check their store every few seconds.
"""

import os
import sys
import threading
import time
from pathlib import Path

from condorbus.cli.main import main
from condorbus.consumers.index import audit, storedcounts
from condorbus.consumers.store.embedded import sealing, upkeep
from condorbus.producers.pollers import history

WAITS = {
    (audit, "SETTLE_SECONDS"): 4,
    # Less than the time between two counts, as with the usual interval.
    (storedcounts, "TRUST_SECONDS"): 0.5,
    (history, "REREAD_SECONDS"): 4,
}


def follow(flag):
    usual = [getattr(*wait) for wait in WAITS]
    while True:
        for wait, seconds in zip(WAITS, usual, strict=True):
            setattr(*wait, WAITS[wait] if flag.exists() else seconds)
        time.sleep(0.25)


if __name__ == "__main__":
    threading.Thread(target=follow, args=[Path(os.environ["FAULTS_LOSSY_FLAG"])], daemon=True).start()
    if "index" in sys.argv:
        upkeep.SECONDS, sealing.SOON = 6, 300
    main()
