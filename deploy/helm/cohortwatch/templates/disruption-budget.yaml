apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "cohortwatch.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "cohortwatch.selector" . | nindent 6 }}
