"""Reads records from where the last read ended, and proves that it got there or reports a gap."""
