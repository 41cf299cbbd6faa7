"""The `hostmap` role: which collectors each schedd reports to."""
