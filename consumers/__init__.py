"""From messages to effects: the index, the host map and summaries."""
