"""Documents on this machine, in segments, and the SQL with which DuckDB filters, groups and sorts them."""
