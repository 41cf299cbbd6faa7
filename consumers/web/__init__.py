"""The pages and the JSON API of `serve`, and `/healthz` and `/metrics`."""
