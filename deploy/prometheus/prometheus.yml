# For docker-compose.yml. Workers that have a token also need, in the job:
#   authorization: {credentials_file: /run/secrets/cohortwatch-token}
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # Scrape every worker, not a load balancer: one of them has the model metrics, and which one changes.
  - job_name: cohortwatch
    static_configs:
      - targets: ["worker-1:8470", "worker-2:8470"]
