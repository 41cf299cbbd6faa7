"""Pure functions from ads to figures, shared by the consumers and the commands."""
