"""condorbus with one planted bug: it acknowledges before it writes. The harness must catch this."""

from condorbus.cli.main import main
from condorbus.common.bus.sqlite import SqliteInbox

_get = SqliteInbox.get


def get(inbox, timeout):
    if delivery := _get(inbox, timeout):
        inbox.ack(delivery)
    return delivery


if __name__ == "__main__":
    SqliteInbox.get = get
    main()
