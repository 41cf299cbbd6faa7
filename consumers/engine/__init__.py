"""What every question stands on: its documents, the query language, grouping and sorting."""
