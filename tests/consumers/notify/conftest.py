import pytest

from tests.servers.receivers import Mailbox, Webhook

from .desk import Desk


@pytest.fixture
def desk(cli, monkeypatch):
    return Desk(cli, monkeypatch)


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture
def mailbox():
    with Mailbox() as server:
        yield server
