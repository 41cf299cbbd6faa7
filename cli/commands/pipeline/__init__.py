"""The commands that collect ads and show messages."""
