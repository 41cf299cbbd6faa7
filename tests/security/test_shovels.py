"""`compose/shovels.sh` on a site's broker, towards a central one that speaks TLS."""

import shutil
from contextlib import ExitStack, closing

import msgspec
import pytest

from condorbus.common.bus import open_bus
from condorbus.common.messages.message import Envelope
from condorbus.common.messages.topics import RECORDS
from tests.servers.rabbitmq import RabbitMQ
from tests.servers.server import wait_for
from tests.support import ROOT

RECORD = Envelope("record.north.history", b"{}")


@pytest.fixture(scope="module")
def site(authority, stranger):
    with RabbitMQ(plugins=["rabbitmq_shovel"]) as server:
        files = (authority.file, stranger.file, *authority.issue("north"))
        for file, name in zip(files, ("our ca.pem", "other.pem", "own.pem", "own.key"), strict=True):
            shutil.copyfile(file, server.directory / name)
        yield server


@pytest.fixture
def shovel(site, broker, configure):
    """Starts shovels with one record waiting. Gives the buses of the site and of the centre."""
    config = configure()

    def start(host, *options):
        here, centre = (
            stack.enter_context(closing(open_bus(msgspec.structs.replace(config, broker=each.url))))
            for each in (site, broker)
        )
        centre.declare()
        here.publish(RECORD)
        own = f"certfile={site.directory}/own.pem&keyfile={site.directory}/own.key"
        url = f"amqps://guest:guest@{host}:{broker.tls_port}?{own}"
        site.run(
            ["sh", "-c", (ROOT / "compose/shovels.sh").read_text(), "-", *options, url, config.namespace]
        )
        return here, centre

    with ExitStack() as stack:
        yield start
    # One that goes on failing would write to the log during the next test.
    for queue in ("records", "live"):
        site.control("clear_parameter", "shovel", f"{config.namespace}-{queue}")


def log_of(site):
    return "".join(path.read_text() for path in sorted((site.directory / "log").glob("*.log")))


def test_a_shovel_moves_records_to_a_broker_that_the_named_ca_vouches_for(shovel):
    _, centre = shovel("localhost", "--ca-file", "our ca.pem")
    assert centre.listen(RECORDS).get(60).envelope == RECORD


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("127.0.0.1", "--ca-file", "our ca.pem"), "hostname_check_failed"),
        (("localhost", "--ca-file", "other.pem"), "Unknown CA"),
        (("localhost",), "Unknown CA"),
    ],
    ids=["another host name", "another CA", "the system's CAs"],
)
def test_a_shovel_moves_nothing_to_a_broker_with_a_wrong_certificate(site, shovel, arguments, complaint):
    before = log_of(site).count(complaint)
    here, centre = shovel(*arguments)

    def is_refused():
        assert centre.depth(RECORDS).messages == 0
        return log_of(site).count(complaint) > before

    wait_for(is_refused, "the certificate to be refused")
    assert (here.depth(RECORDS).messages, centre.depth(RECORDS).messages) == (1, 0)
