"""What the commands start: the producer with its schedule and locks, the importer, and the worker process."""
