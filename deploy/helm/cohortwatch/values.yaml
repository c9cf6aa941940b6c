image:
  repository: "" # required: where you pushed the image built from deploy/Dockerfile
  tag: "" # the chart's appVersion by default
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: the text of each monitor file, as in --set-file monitors.claims=claims.yaml
monitors: {}

kafka:
  broker: "" # required: HOST:PORT
  replication: null # of the topics that workers create; up to 3 if null
  existingTopics: false # true: check the topics that you made, and create none

redis:
  url: "" # required for more than one replica; its password is COHORTWATCH_REDIS_PASSWORD

auth:
  enabled: true # false lets anyone who reaches the pods read reports and metrics
  existingSecret: cohortwatch-token # a Secret that you create, with the key `token`
  gateToken: false # true: its key `gate-token` opens the verdict alone, for Argo Rollouts and Flagger

replicas: 2

# Settings and credentials for Kafka, Redis and Schema Registry: see docs/security.md.
env: []
envFrom: []
extraArgs: [] # of `cohortwatch worker`, such as --shorten-retention
secretFiles: [] # names of Secrets, each mounted at /run/secrets/NAME

resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 4Gi}

service:
  port: 8470

# These two need the Prometheus Operator. A stock kube-prometheus-stack loads only those whose `labels` hold
# `release: NAME`, with the name of its own Helm release.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false # the rules cover every monitor, so enable them in one release for each Prometheus
  labels: {}
  workerUrl: "" # where people reach the workers, for links in alerts; by default a port-forward
  runbookUrl: "" # where docs/runbook.md is published; by default on the workers

dashboards:
  enabled: false # a ConfigMap for Grafana's sidecar; one release for each Grafana

podAnnotations: {}
serviceAccountName: ""
nodeSelector: {}
tolerations: []
affinity: {}
