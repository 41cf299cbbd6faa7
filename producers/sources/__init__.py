"""Each source yields pages of ads, and knows nothing of the bus."""
