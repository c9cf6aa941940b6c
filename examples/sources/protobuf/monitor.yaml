# Protobuf through Schema Registry, whose address is in COHORTWATCH_REGISTRY_URL.
name: protobuf
maturity: 7d

predictions:
  topic: protobuf.predictions
  format: registry
  id: case_id
  time: decided_at
  version: model
  score: score
  threshold: 0.5

labels:
  topic: protobuf.labels
  format: registry
  id: case_id
  time: labelled_at
  label: genuine

cohorts:
  region: {values: [north, south]}
