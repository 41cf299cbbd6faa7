"""Asks whether a pool works: the checks and the canary."""
