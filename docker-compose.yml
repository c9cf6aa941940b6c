# The whole stack on simulated claims: docker compose up --build
#   status page http://127.0.0.1:8470    Grafana      http://127.0.0.1:3000
#   Prometheus  http://127.0.0.1:9090    Alertmanager http://127.0.0.1:9093
# Nothing here asks for a password, so ports are published on loopback only. For real data, see docs/deployment.md.
name: cohortwatch

x-cohortwatch: &cohortwatch
  build: {context: ., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped

x-worker: &worker
  <<: *cohortwatch
  command:
    - worker
    - --config=/etc/cohortwatch/claims.yaml
    - --broker=kafka:9092
    - --redis=redis://redis:6379
    - --replication=1
    - --data-dir=/tmp/cohortwatch
    - --host=0.0.0.0
    - --port=8470
    - --no-auth
  volumes:
    - ./streams/cohortwatch_streams/demo/claims.yaml:/etc/cohortwatch/claims.yaml:ro
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8470/readyz')"]
    interval: 10s
    start_period: 2m
  stop_grace_period: 40s
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_started}
    simulator: {condition: service_started} # it creates the input topics

services:
  kafka:
    image: apache/kafka:4.3.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:9092,OUTSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,OUTSIDE://127.0.0.1:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    ports: ["127.0.0.1:19092:19092"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      timeout: 20s
      start_period: 1m

  redis:
    image: redis:8.10.1
    command: [redis-server, --save, ""]

  simulator:
    <<: *cohortwatch
    command: [simulate, "--broker=kafka:9092"]
    depends_on:
      kafka: {condition: service_healthy}

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:8470:8470"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:8471:8470"]

  prometheus:
    image: prom/prometheus:v3.14.0
    volumes: ["./deploy/prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.34.0
    volumes: ["./deploy/alertmanager:/etc/alertmanager:ro"]
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:13.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/cohortwatch-monitors.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
