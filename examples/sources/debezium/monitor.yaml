# Two tables through Debezium. The label of c-2 is corrected; that of c-5 is deleted.
name: debezium
maturity: 7d

predictions:
  topic: debezium.predictions
  envelope: debezium
  id: case_id
  time: decided_at
  version: model
  score: score
  threshold: 0.5

labels:
  topic: debezium.labels
  envelope: debezium
  id: case_id
  time: reviewed_on  # a date, which Debezium sends as days
  label: genuine

cohorts:
  region: {values: [north, south]}
