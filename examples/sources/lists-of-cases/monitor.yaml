# One message holds several cases. Paths start at a case; $message reaches what they share.
name: lists-of-cases
maturity: 7d

predictions:
  topic: lists-of-cases.predictions
  each: results
  id: case_id
  time: $message.scored_at
  version: $message.model
  score: score
  threshold: 0.5

labels:
  topic: lists-of-cases.labels
  each: $message  # the message itself is the list
  id: case_id
  time: labelled_at
  label: genuine

cohorts:
  region: {values: [north, south]}
