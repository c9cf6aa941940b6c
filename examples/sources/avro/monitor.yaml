# Avro through Schema Registry, whose address is in COHORTWATCH_REGISTRY_URL.
name: avro
maturity: 7d

predictions:
  topic: avro.predictions
  format: registry
  id: case_id
  time: decided_at
  version: model
  score: score
  threshold: 0.5

labels:
  topic: avro.labels
  format: registry
  id: case_id
  time: labelled_at
  label: genuine

cohorts:
  region: {values: [north, south]}
