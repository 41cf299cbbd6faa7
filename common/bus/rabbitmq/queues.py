"""The exchanges and queues of one namespace on RabbitMQ: their names, their declarations and their depths."""

import json
import logging
import math
import re
import shlex
import uuid
from contextlib import suppress
from functools import cache, partial
from typing import Any

import amqp

from condorbus.common.bus.base import Depth
from condorbus.common.config.settings import RecordLog
from condorbus.common.errors import AccessDeniedError
from condorbus.common.messages.message import Envelope
from condorbus.common.messages.topics import ABANDONED_SECONDS, DEAD, LOGS, QUEUES, RECORDS, Queue, share_of
from condorbus.common.units import MIB

from .broker import NotPermittedError
from .link import Link

log = logging.getLogger(__name__)
# By default a quorum queue drops a message after 20 deliveries, and every disconnect counts as one.
DELIVERY_LIMIT = 1_000_000_000
DISCONNECTED_SECONDS = 5
"""How long a queue waits for a subscriber whose node is gone. RabbitMQ 4.3 would wait for a minute."""
ORPHANED_SECONDS = 60
"""A temporary queue outlives a killed reader by so long.

An exclusive one would not, but on a dead node it stays bound, and the broker refuses all that is routed to it.
"""


class Queues:
    def __init__(self, link: Link, namespace: str, limits: RecordLog | None) -> None:
        self._limits = limits
        self._link = link
        self._namespace = namespace
        self._may_declare = True

    def full(self, name: str) -> str:
        return f"{self._namespace}.{name}"

    def declare_all(self) -> None:
        try:
            with self._link.spare_channel() as channel:
                channel.exchange_declare(self._namespace, "topic", durable=True, auto_delete=False)
                channel.exchange_declare(self.full("dead"), "fanout", durable=True, auto_delete=False)
                for each in LOGS if self._limits is None or self._limits.size else ():
                    self._declare_log(each)
                for queue in QUEUES:
                    self.declare(channel, queue)
                channel.queue_bind(self.full(DEAD.name), self.full("dead"))
            self._may_declare = True
        except NotPermittedError as error:
            # A site's producer may be allowed to publish and no more, and a subscriber to read.
            self._may_declare = False
            if not self._is_declared():
                raise AccessDeniedError(
                    f"this account may not declare queues on {self._link.name};"
                    " run `condorbus init` with one that may"
                ) from error

    def declare(self, channel: Any, queue: Queue) -> None:
        arguments: dict[str, object] = {
            "x-queue-type": "quorum",
            "x-max-length-bytes": queue.max_bytes,
            "x-overflow": "reject-publish" if queue.refuses else "drop-head",
            "x-delivery-limit": DELIVERY_LIMIT,
        }
        if not queue.shared:
            arguments["x-single-active-consumer"] = True
        name = self.full(queue.name)
        declare = partial(channel.queue_declare, name, durable=True, auto_delete=False)
        if queue.temporary or queue.expires:
            arguments["x-expires"] = (ORPHANED_SECONDS if queue.temporary else ABANDONED_SECONDS) * 1000
            try:
                declare(
                    arguments=arguments | {"x-consumer-disconnected-timeout": DISCONNECTED_SECONDS * 1000}
                )
            except amqp.exceptions.PreconditionFailed:
                # A subscriber's queue that was made without that argument cannot get it.
                declare(arguments=arguments)
        else:
            declare(arguments=arguments)
        for pattern in queue.bindings:
            channel.queue_bind(name, self._namespace, pattern)
        for pattern in queue.former:
            channel.queue_unbind(name, self._namespace, pattern)

    def declare_inlet(self, channel: Any, queue: Queue) -> None:
        """An exchange of the queue's name. Writing through the default one would need rights to all queues."""
        name = self.full(queue.name)
        channel.exchange_declare(name, "fanout", durable=True, auto_delete=False)
        channel.queue_bind(name, name)

    def _declare_log(self, stream: Queue) -> None:
        """A process that has no setting takes the log as it is."""
        name, limits = self.full(stream.name), self._limits or RecordLog()
        size = share_of(stream, limits.size)
        # The broker drops whole segments, and only when it begins a new one.
        segment = min(size // 32, 256 * MIB)
        policy = {"max-length-bytes": size - segment, "max-age": f"{math.ceil(limits.keep)}s"}
        arguments = {f"x-{key}": value for key, value in policy.items()}
        arguments |= {"x-queue-type": "stream", "x-stream-max-segment-size-bytes": segment}
        is_new = self.depth(stream) is None
        if is_new or self._limits:
            with self._link.spare_channel() as channel:
                try:
                    channel.queue_declare(name, durable=True, auto_delete=False, arguments=arguments)
                except amqp.exceptions.PreconditionFailed:
                    _tell_of_other_limits(name, channel.connection.virtual_host, json.dumps(policy))
        with self._link.spare_channel() as channel:
            for pattern in stream.bindings:
                channel.queue_bind(name, self._namespace, pattern)
            # A reader cannot tell an empty stream from a slow one. The count lags, so this can repeat.
            if is_new or not channel.queue_declare(name, passive=True).message_count:
                self.declare_inlet(channel, stream)
                self._link.send(name, Envelope("", uuid.uuid4().hex.encode()))

    def renew_log(self, stream: Queue) -> None:
        with self._link.spare_channel() as channel:
            channel.queue_delete(self.full(stream.name))
        self.declare_all()

    def ensure_records(self) -> None:
        """The queue may be gone, or a consumer that has just declared it anew may not have bound it yet."""
        if not self._may_declare:
            if self.depth(RECORDS) is None:
                self.declare_all()
            return
        try:
            with self._link.spare_channel() as channel, suppress(amqp.exceptions.NotFound):
                self.declare(channel, RECORDS)
                return
            # The exchange is gone too.
            self.declare_all()
        except NotPermittedError:
            self._may_declare = False

    def depth(self, queue: Queue) -> Depth | None:
        with self._link.spare_channel() as channel, suppress(amqp.exceptions.NotFound):
            _, messages, consumers = channel.queue_declare(self.full(queue.name), passive=True)
            return Depth(messages, consumers)
        return None

    def has_exchange(self, name: str) -> bool:
        with self._link.spare_channel() as channel, suppress(amqp.exceptions.NotFound):
            channel.exchange_declare(name, "topic", passive=True)
            return True
        return False

    def _is_declared(self) -> bool:
        try:
            return self.depth(RECORDS) is not None
        except NotPermittedError:
            # Newer brokers tell an account nothing of a queue on which it has no permission.
            return self.has_exchange(self._namespace)


@cache
def _tell_of_other_limits(name: str, vhost: str, policy: str) -> None:
    words = ["-p", vhost, "--apply-to", "queues", name, f"^{re.escape(name)}$", policy]
    log.warning(
        "the log %s was made with other limits than record_log has, and only a policy can change them."
        " Run this on the broker, and then take record_log out of the config: rabbitmqctl set_policy %s",
        name,
        shlex.join(words),
    )
