import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress

from .install import HOME
from .server import Server, free_port, require, unprivileged


class RabbitMQ(Server):
    def __init__(self, plugins=()):
        require("rabbitmq")
        super().__init__()
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}/"
        self.name = f"test{self.port}@localhost"
        self.settings = {}
        (self.directory / "plugins").write_text(f"[{','.join(plugins)}].\n")
        self._environment = {
            "PATH": f"{HOME}/rabbitmq/bin:{HOME}/rabbitmq/lib/rabbitmq/sbin:{os.defpath}",
            "RABBITMQ_NODENAME": self.name,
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
        } | self.settings
        (self.directory / "rabbitmq.conf").write_text("".join(f"{k} = {v}\n" for k, v in settings.items()))
        # Left to itself, Erlang would start its port mapper as a daemon that outlives the tests.
        script = "epmd & until epmd -names >/dev/null 2>&1; do sleep 0.1; done; exec rabbitmq-server"
        self.launch(["/bin/sh", "-c", script], self._environment)

    def control(self, *arguments):
        """What `rabbitmqctl` prints."""
        return self.run([HOME / "rabbitmq/bin/rabbitmqctl", "--quiet", *map(str, arguments)])

    def run(self, command):
        """A command on the broker's machine."""
        done = subprocess.run(
            command,
            env=self._environment | {"HOME": str(self.directory), "LANG": "C.UTF-8"},
            cwd=self.directory,
            capture_output=True,
            text=True,
            timeout=300,
            **unprivileged(),
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


class SecureRabbitMQ(RabbitMQ):
    """Also listens on `tls_port`, where it wants a client certificate and takes one as a login."""

    def __init__(self, authority):
        super().__init__(["rabbitmq_auth_mechanism_ssl"])
        self.tls_port = free_port()
        own = authority.issue("localhost")
        # The server may run as another user, who cannot reach the test's files.
        ca, certificate, key = (shutil.copy(path, self.directory) for path in (authority.file, *own))
        self.settings = {
            "listeners.ssl.1": f"127.0.0.1:{self.tls_port}",
            "ssl_options.cacertfile": ca,
            "ssl_options.certfile": certificate,
            "ssl_options.keyfile": key,
            "ssl_options.verify": "verify_peer",
            "ssl_options.fail_if_no_peer_cert": "true",
            "auth_mechanisms.1": "PLAIN",
            "auth_mechanisms.2": "EXTERNAL",
            "ssl_cert_login_from": "common_name",
        }

    def is_ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.tls_port), timeout=1):
            return super().is_ready()
        return False


class PortMapper(Server):
    """The nodes of a cluster on one machine find each other through it, so it must outlive each."""

    def start(self):
        command = [HOME / "rabbitmq/bin/epmd", "-address", "127.0.0.1", "-port", str(self.port)]
        self.launch(command, {})


class Node(RabbitMQ):
    def __init__(self, mapper):
        super().__init__()
        (self.directory / ".erlang.cookie").write_text(mapper.directory.name)
        (self.directory / ".erlang.cookie").chmod(0o400)
        self._environment |= {
            "ERL_EPMD_PORT": str(mapper.port),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
        }


class Cluster(ExitStack):
    """`nodes` has those that were added, in order."""

    def __init__(self, **settings):
        require("rabbitmq")
        super().__init__()
        self.nodes = []
        self._settings = settings
        self._mapper = self.enter_context(PortMapper())

    def add_node(self):
        node = Node(self._mapper)
        node.settings = self._settings | {
            f"cluster_formation.classic_config.nodes.{number}": each.name
            for number, each in enumerate([*self.nodes, node], 1)
        }
        self.nodes.append(self.enter_context(node))
        return node
