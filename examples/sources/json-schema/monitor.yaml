# JSON Schema through Schema Registry, whose address is in COHORTWATCH_REGISTRY_URL.
name: json-schema
maturity: 7d

predictions:
  topic: json-schema.predictions
  format: registry
  id: case_id
  time: decided_at
  version: model
  score: score
  threshold: 0.5

labels:
  topic: json-schema.labels
  format: registry
  id: case_id
  time: labelled_at
  label: genuine

cohorts:
  region: {values: [north, south]}
