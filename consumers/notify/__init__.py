"""The `notify` role: works out what is wrong and what has changed, and tells people."""
