"""Backups, restores and moves: a stream of documents out of a store or a file, and its merge into a store."""
