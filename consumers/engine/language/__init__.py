"""The query language: text becomes a tree, the store tests what it can of it, and Python the rest."""
