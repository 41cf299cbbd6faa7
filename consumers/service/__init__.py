"""A process's share of the pipeline: its roles, their threads and their connections."""
