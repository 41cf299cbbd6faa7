"""What `check` asks of a pool."""
