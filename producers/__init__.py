"""From HTCondor daemons and saved files to messages."""
