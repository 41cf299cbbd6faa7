"""`why`: where a job stands, and what to do."""
