"""For other systems: metrics and dashboards."""
