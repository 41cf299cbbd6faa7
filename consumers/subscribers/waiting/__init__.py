"""Waiting for jobs to end, on the bus and the store."""
