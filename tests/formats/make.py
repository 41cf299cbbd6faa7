"""Writes the fixtures of a format version: `python -m tests.formats.make v2`. Never rewrite a released one.

With `files` as a second argument it leaves out the servers, for a version that changes nothing there.
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from condorbus.common.bus import open_bus
from condorbus.common.messages.message import Envelope
from condorbus.producers.demo.simulation import STEP_SECONDS, Simulation
from tests.servers.rabbitmq import RabbitMQ
from tests.servers.search import usual_server
from tests.support import append_history, job

from . import saved, scene


def play(cli):
    """Leaves one poll in the store, and the next in the queues, with a dead letter."""
    simulation = Simulation(time.time() - 3 * STEP_SECONDS)
    for step, command in enumerate(("run", "produce")):
        simulation.step()
        simulation.save(cli.directory / "simulation")
        append_history(cli.directory / "history", [job(5 * step + number) for number in range(5)])
        cli(command, "--once")
        if command == "run":
            with closing(open_bus(cli.config)) as bus:
                bus.publish(Envelope("change.p.slot", b"junk"))
            cli("consume", "index", "--drain", expect=1)


def main(version, only=None):
    for setup in [only] if only else ("files", "servers"):
        (Path(__file__).parent / version / setup).mkdir(parents=True, exist_ok=True)
    folder = Path(__file__).parent / version / "files"
    with tempfile.TemporaryDirectory() as directory:
        cli = scene.command_line(version, Path(directory))
        play(cli)
        saved.save_files(cli.config.directory, folder)
        _save_outcome(cli, folder)
    if only:
        return
    folder = folder.with_name("servers")
    with tempfile.TemporaryDirectory() as directory, RabbitMQ() as rabbitmq, usual_server()() as search:
        cli = scene.command_line(version, Path(directory), rabbitmq.url, search.url)
        play(cli)
        saved.write(folder / "producer.sqlite", (cli.config.directory / "producer.sqlite").read_bytes())
        saved.save_search(search, cli.config.namespace, folder)
        # Reading the queues empties them.
        saved.save_broker(rabbitmq, cli.config.namespace, folder)
        saved.restore_broker(folder, rabbitmq)
        _save_outcome(cli, folder)


def _save_outcome(cli, folder):
    scene.drain(cli)
    saved.write(folder / "history", (cli.directory / "history").read_bytes())
    saved.write(folder / "contents.json", scene.contents(cli))


if __name__ == "__main__":
    main(*sys.argv[1:])
