"""`usage`: who used how much, and when."""
