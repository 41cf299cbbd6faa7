"""The commands that look at pools and jobs."""
