import os
import subprocess

from .install import HOME
from .server import Server, free_port, require, unprivileged


class RabbitMQ(Server):
    def __init__(self):
        require("rabbitmq")
        super().__init__()
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}/"
        self._environment = {
            "PATH": f"{HOME}/rabbitmq/bin:{os.defpath}",
            "RABBITMQ_NODENAME": f"test{self.port}@localhost",
            "RABBITMQ_CONFIG_FILE": str(self.directory / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.directory / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.directory / "data"),
            "RABBITMQ_LOG_BASE": str(self.directory / "log"),
            "RABBITMQ_DIST_PORT": str(free_port()),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
        }

    def start(self):
        settings = {
            "listeners.tcp.1": f"127.0.0.1:{self.port}",
            "distribution.listener.interface": "127.0.0.1",
        }
        (self.directory / "rabbitmq.conf").write_text("".join(f"{k} = {v}\n" for k, v in settings.items()))
        # Left to itself, Erlang would start its port mapper as a daemon that outlives the tests.
        script = "epmd & until epmd -names >/dev/null 2>&1; do sleep 0.1; done; exec rabbitmq-server"
        self.launch(["/bin/sh", "-c", script], self._environment)

    def control(self, *arguments):
        """What `rabbitmqctl` prints."""
        done = subprocess.run(
            [HOME / "rabbitmq/bin/rabbitmqctl", "--quiet", *map(str, arguments)],
            env=self._environment | {"HOME": str(self.directory), "LANG": "C.UTF-8"},
            cwd=self.directory,
            capture_output=True,
            text=True,
            timeout=120,
            **unprivileged(),
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
