# The id is in the key or a header, and the time is Kafka's own.
name: key-and-headers
maturity: 7d

predictions:
  topic: key-and-headers.predictions
  id: $key
  time: $timestamp
  version: $header.model-version
  score: score
  threshold: 0.5

labels:
  topic: key-and-headers.labels
  id: $header.case-id
  time: $timestamp
  label: genuine

cohorts:
  region: {values: [north, south]}
