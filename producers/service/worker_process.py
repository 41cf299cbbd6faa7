"""The worker process: runs one generator at a time for its parent and passes on what it yields."""

import math
import signal
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from condorbus.common.errors import CondorbusError
from condorbus.common.system import interpreter
from condorbus.producers.sources import collector  # noqa: F401 (loaded before the first call, for a worker that is started ahead)

GRACE_SECONDS = 10


def serve(connection: Connection) -> None:
    while True:
        function, arguments, timeout = connection.recv()
        # The parent enforces the deadline. Should it be dead, the alarm ends a call that holds the GIL.
        alarm = math.ceil(timeout) + GRACE_SECONDS
        try:
            connection.send(("begun", None))
            signal.alarm(alarm)
            for value in function(*arguments):
                signal.alarm(0)
                connection.send(("value", value))
                signal.alarm(alarm)
            last: tuple[str, object] = ("end", None)
        except CondorbusError as error:
            last = ("error", error)
        except ConnectionError:
            raise
        except Exception:
            last = ("error", RuntimeError(f"a worker crashed:\n{traceback.format_exc()}"))
        signal.alarm(0)
        connection.send(last)


if __name__ == "__main__":
    interpreter.tune()
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
