"""The Prometheus rules and Grafana dashboards, written from the names in `serve.names`."""
