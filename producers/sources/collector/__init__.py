"""A pool's collectors as a source of slots and other daemons' ads."""
