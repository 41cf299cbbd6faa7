"""Keeps one pool under one name."""
