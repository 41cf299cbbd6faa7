"""What the schedule runs: each poller reads one source and publishes its pages."""
