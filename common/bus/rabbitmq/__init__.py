"""The bus on RabbitMQ: the adapter for `kombu` and `amqp`."""
