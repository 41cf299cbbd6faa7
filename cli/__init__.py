"""The `condorbus` command."""
