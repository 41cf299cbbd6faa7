"""`nodes`: the machines on which jobs fail."""
