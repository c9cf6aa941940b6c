# CloudEvents: predictions as KServe's logger sends them, in headers; labels in a JSON envelope.
name: cloudevents
maturity: 7d

predictions:
  topic: cloudevents.predictions
  envelope: cloudevents
  where: {$message.type: org.kubeflow.serving.inference.response}  # the request has the same id
  id: $message.id
  time: $message.time
  version: {value: v1}
  score: predictions.0.score
  threshold: 0.5

labels:
  topic: cloudevents.labels
  envelope: cloudevents
  id: $message.subject
  time: $message.time
  label: genuine

cohorts:
  region: {field: predictions.0.region, values: [north, south]}
