# The monitor of the simulated claims. Labels take seconds here; for a real model, maturity is days or weeks.
name: claims-triage
owner: claims-review
maturity: 10s
retention: 10m
shards: 4

predictions:
  topic: claims.predictions
  id: case_id
  time: decided_at
  version: model_version
  score: score
  threshold: 0.5

labels:
  topic: claims.labels
  id: case_id
  time: labelled_at
  label: genuine

cohorts:
  region: {values: [north, south, east, west]}
  age: {edges: [65], names: [up_to_65, over_65]}

metrics: [false_negative_rate, false_positive_rate, accuracy]

budgets:
  - {metric: false_negative_rate, max: 0.12}

changes:
  - {metric: score_distribution, tolerance: 0.1}

comparisons:
  - {incumbent: v1, challenger: v2, metric: accuracy, tolerance: 0.01}
