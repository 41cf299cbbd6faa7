"""The loop that every consumer runs: receive, join batches, handle, acknowledge."""
