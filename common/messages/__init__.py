"""What travels on the bus: bodies, topics, rows and their schemas."""
