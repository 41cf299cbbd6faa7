"""`summary`: a pool's totals, now and in the past."""
