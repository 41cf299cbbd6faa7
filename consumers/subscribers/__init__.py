"""For programs that follow the bus: `subscribe`, `tail` and `wait`."""
