"""`query`: finds, sorts and groups ads."""
