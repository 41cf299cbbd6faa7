"""The bus: RabbitMQ with `broker` set, else a SQLite file."""

from condorbus.common.config.settings import Config

from .base import HOLD, Bus, DeadLetter, Delivery, Depth, Inbox

__all__ = ["HOLD", "Bus", "DeadLetter", "Delivery", "Depth", "Inbox", "open_bus"]


def open_bus(config: Config) -> Bus:
    if config.broker:
        from .rabbitmq.bus import AmqpBus

        return AmqpBus(config.broker, config.namespace, config.broker_access, config.record_log)
    from .sqlite import SqliteBus

    return SqliteBus(config.directory, config.record_log)
