"""What any program needs of its machine: the clock, files, retries and signals."""
