"""Opens a connection to RabbitMQ, with TLS and a login, and puts its failures into words."""

import re
import shlex
import socket
import ssl
import time
from collections import deque
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import amqp
import kombu
import kombu.exceptions
from kombu.transport import pyamqp

from condorbus.common.config import tls
from condorbus.common.config.addresses import hosts_of, without_password
from condorbus.common.config.credentials import Login, login
from condorbus.common.config.settings import Access
from condorbus.common.errors import AccessDeniedError, CondorbusError, UnavailableError, UsageError

CONNECT_SECONDS = 10
REPLY_SECONDS = 30
WRITE_SECONDS = 15
"""For one frame, of 128 KiB at most. No heartbeat is read during a write, so this is what ends a hung one."""
HEARTBEAT_SECONDS = 10
"""We give up a silent connection after two of these. The broker frees its locks after two or three."""
TICK_SECONDS = 1
FAILURES = (OSError, amqp.exceptions.AMQPError, amqp.exceptions.MessageNacked, kombu.exceptions.KombuError)
_NO_REPLICA = re.compile(r"queue '(.*)' in vhost '(.*)' does not have a running replica")


class NotPermittedError(AccessDeniedError):
    """The account is known, but may not do this."""


class NoReplicaError(UnavailableError):
    """A stream can be read only through a node that has a copy of it."""


class _Connection(pyamqp.Connection):  # type: ignore[misc]
    def drain_events(self, timeout: float | None = None) -> None:
        """Every wait of py-amqp's comes here. Its own sends no heartbeats, and starts anew at each it gets."""
        timeout = self.sock.gettimeout() if timeout is None else timeout
        deadline = time.monotonic() + timeout
        while True:
            # With no time at all, py-amqp spins on a frame that has arrived in part.
            left = max(deadline - time.monotonic(), min(timeout, 0.001))
            try:
                if self.blocking_read(min(left, TICK_SECONDS)):
                    return
            except TimeoutError:
                if left <= TICK_SECONDS:
                    raise
            self.heartbeat_tick()


class _Transport(pyamqp.Transport):  # type: ignore[misc]
    Connection = _Connection


class Broker:
    """Raises UsageError at once if a file that `access` names cannot be used."""

    def __init__(self, url: str, access: Access) -> None:
        self.name = f"the broker at {without_password(url)}"
        self._url = url
        self._parts = urlsplit(url)
        self._hosts = deque(hosts_of(url))
        """The one to try next comes first."""
        self.nodes = len(self._hosts)
        self._access = access
        self._is_tls = self._parts.scheme == "amqps"
        self._by_certificate = bool(access.cert_file) and self._parts.username is None
        self._read_files()

    def connect(self) -> Any:
        """A kombu connection to the first host that gives one, from the one after the last that did."""
        errors: list[CondorbusError] = []
        for _ in range(self.nodes):
            host = self._hosts[0]
            self._hosts.rotate(-1)
            try:
                return self._connect_to(host.hostname or "", host.port)
            except CondorbusError as error:
                errors.append(error)
        # A wrong password says more than a node that is down.
        raise next((each for each in errors if isinstance(each, AccessDeniedError)), errors[0])

    def connect_again(self) -> Any:
        """A further connection to the host that gave the last."""
        return self._connect_to(self._hosts[-1].hostname or "", self._hosts[-1].port)

    def _connect_to(self, host: str, port: int | None) -> Any:
        """The files are read each time, so renewing one needs no restart."""
        try:
            user, password = self._read_files()
        except UsageError as error:
            raise UnavailableError(str(error)) from error
        # py-amqp's one second would end a large publish to a slow broker.
        settings = {socket.TCP_USER_TIMEOUT: 0} if hasattr(socket, "TCP_USER_TIMEOUT") else {}
        connection = kombu.Connection(
            # kombu's own reading of a URL splits it at any semicolon.
            hostname=f"[{host}]" if ":" in host else host,
            port=port or (5671 if self._is_tls else 5672),
            userid=user or "guest",
            password=password or "guest",
            login_method="EXTERNAL" if self._by_certificate else "PLAIN",
            virtual_host=unquote(self._parts.path[1:]) or "/",
            transport=_Transport,
            ssl=self._tls_options(host) if self._is_tls else False,
            connect_timeout=CONNECT_SECONDS,
            heartbeat=HEARTBEAT_SECONDS,
            transport_options={"socket_settings": settings},
        )
        try:
            connection.ensure_connection(max_retries=0, reraise_as_library_errors=False)
        except FAILURES as error:
            discard(connection)
            raise self._explain_connecting(error) from error
        connection.connection.sock.settimeout(REPLY_SECONDS)
        return connection

    def explain(self, error: BaseException) -> CondorbusError:
        detail = _detail(error)
        if isinstance(error, amqp.exceptions.MessageNacked):
            return UnavailableError(
                f"{self.name} refused a message: a queue is full; is its consumer running?"
                " On a cluster, a classic queue on a node that is down has the same effect"
            )
        if isinstance(error, amqp.exceptions.AccessRefused):
            return NotPermittedError(f"{self.name} says: {detail}")
        if isinstance(error, amqp.exceptions.NotAllowed):
            return AccessDeniedError(f"{self.name} says: {detail}")
        if isinstance(error, amqp.exceptions.PreconditionFailed) and "inequivalent" in detail:
            return CondorbusError(f"{self.name} has a queue or exchange of our name that differs: {detail}")
        if isinstance(error, amqp.exceptions.PreconditionFailed) and (found := _NO_REPLICA.search(detail)):
            stream, vhost = map(shlex.quote, found.groups())
            return NoReplicaError(
                f"{self.name} answers through a node that has no running replica of the log {stream}. If that"
                " lasts, name other nodes in the URL too, or run there:"
                f" rabbitmq-streams add_replica --vhost {vhost} {stream} NODE"
            )
        if isinstance(error, amqp.exceptions.PreconditionFailed):
            return UnavailableError(f"{self.name} says: {detail}")
        if isinstance(error, TimeoutError):
            return UnavailableError(f"{self.name} did not answer in time")
        return UnavailableError(f"cannot reach {self.name}: {detail}")

    def _explain_connecting(self, error: BaseException) -> CondorbusError:
        if found := tls.explain(self.name, "broker", self._access, error):
            return found
        if isinstance(error, amqp.exceptions.AccessRefused):
            if self._by_certificate:
                return AccessDeniedError(f"{self.name} has no account for {self._access.cert_file}")
            return AccessDeniedError(f"{self.name} refused the user name or password")
        if "auth mechanism" in _detail(error):
            if self._by_certificate:
                return AccessDeniedError(f"{self.name} takes no login by certificate; put a user in the URL")
            return AccessDeniedError(f"{self.name} takes no login by password")
        if self._is_tls and isinstance(error, ssl.SSLEOFError | ConnectionResetError | BrokenPipeError):
            # A server that hangs up can do so before its alert is read.
            return UnavailableError(
                f"{self.name} hung up during TLS; check the port, and the client certificate if it wants one"
            )
        return self.explain(error)

    def _read_files(self) -> Login:
        if self._is_tls:
            # py-amqp builds a context of its own, and would not say which file is at fault.
            tls.client_context("broker", self._access)
        return login("broker", self._url, self._access)

    def _tls_options(self, host: str) -> dict[str, object]:
        access = self._access
        own = {"certfile": access.cert_file or None, "keyfile": access.key_file or None}
        if not access.verify:
            return {**own, "cert_reqs": ssl.CERT_NONE}
        # py-amqp checks the host name only if it is given one.
        return {
            **own,
            "cert_reqs": ssl.CERT_REQUIRED,
            "ca_certs": access.ca_file or None,
            "server_hostname": host,
        }


def discard(connection: Any) -> None:
    """Drops a connection without AMQP's farewell, which a blocked broker never answers."""
    # TLS has a farewell of its own. The `connection` property would connect again.
    with suppress(AttributeError, OSError):
        connection._connection._transport.sock.settimeout(1)
    with suppress(*FAILURES):
        connection.collect(socket_timeout=1)


def _detail(error: BaseException) -> str:
    text = getattr(error, "reply_text", None) or getattr(error, "strerror", None) or str(error)
    return str(text or type(error).__name__)
