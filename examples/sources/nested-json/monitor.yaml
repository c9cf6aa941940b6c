# Nested JSON, with a filter, a value map and labels that are words.
name: nested-json
maturity: 7d

predictions:
  topic: nested-json.predictions
  where: {environment: production}  # any other event is counted as filtered
  id: claim.id
  time: decided_at
  version: model.version
  score: output.probabilities.1  # the second item of a list
  threshold: 0.5

labels:
  topic: nested-json.labels
  id: claim_id
  time: review.closed_at
  label: review.outcome
  positive: [upheld, settled]
  negative: dismissed

cohorts:
  region: {field: {field: claim.office, map: {N: north, S: south}}, values: [north, south]}
