"""The failures that condorbus expects. Each message is one line that names the cause."""


class CondorbusError(Exception):
    """A failure that is no bug, and so is shown without a traceback."""


class NotFoundError(CondorbusError):
    """The question is well formed, and what it names is not there."""


class UsageError(CondorbusError):
    """An argument or the config is wrong."""


class UnavailableError(CondorbusError):
    """Later: the same call may work once a server or daemon is back."""


class AccessDeniedError(UnavailableError):
    """A server refused our credentials. Fatal at start-up, an outage afterwards."""


class DeadlineError(UnavailableError):
    """A daemon did not answer in time."""


class NotKeptError(UnavailableError):
    """A daemon is set up to keep no such history."""


class RejectedError(CondorbusError):
    """Never: this input will not work however often it is tried."""


class TooCostlyError(RejectedError):
    """An expression, or all those of its ad or owner together, would take too much work."""


class MissedError(CondorbusError):
    """Records left the log before a subscriber had read them."""

    def __init__(self, message: str, start: int = 0, end: int = 0, cursor: str = "") -> None:
        super().__init__(message)
        self.start, self.end = start, end
        """They were published between these times, in epoch seconds."""
        self.cursor = cursor
        """Give it as `after` to go on with the oldest record that is left."""


class StoppedError(CondorbusError):
    """The process was asked to stop before the work was done."""
