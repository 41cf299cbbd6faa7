"""Data views, searches and dashboards for Kibana and OpenSearch Dashboards."""
