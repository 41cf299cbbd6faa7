"""Figures for Prometheus, Graphite and collectd."""
