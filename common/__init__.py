"""What producers and consumers both need: messages, topics, the bus and the config."""
