"""`findings`: what is wrong now, and the timeline of a pool."""
