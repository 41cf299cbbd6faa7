"""What an ad is: its kinds, the well-known attributes, and a job's identity."""
