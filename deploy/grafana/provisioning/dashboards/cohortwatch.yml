apiVersion: 1
providers:
  - name: cohortwatch
    folder: cohortwatch
    type: file
    options:
      path: /etc/grafana/dashboards
