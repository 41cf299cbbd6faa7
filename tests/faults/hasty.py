"""condorbus with a planted bug: it acknowledges before it writes, and misses no record. The harness must catch this."""

from condorbus.cli.main import main
from condorbus.common.bus.sqlite import SqliteInbox
from condorbus.consumers.index.audit import Auditor

_get = SqliteInbox.get


def get(inbox, timeout):
    if delivery := _get(inbox, timeout):
        inbox.ack(delivery)
    return delivery


if __name__ == "__main__":
    SqliteInbox.get = get
    Auditor._differences = lambda *_: {}
    main()
