"""The `summary` role: each whole snapshot becomes rows of figures."""
