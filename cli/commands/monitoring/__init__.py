"""The commands that watch a pool, or condorbus."""
