"""Idle jobs: their match with the slots, the limits on them, and their turns."""
