# Flagger: the canary waits until the verdict is promote, and is rolled back once it is reject.
# Set `challenger` with each release: a verdict on another version then cannot promote this one. It is part
# of a URL, so write 1.2.0+b7 as 1.2.0%2Bb7.
# Flagger's webhooks take no headers, so the password in the URL is COHORTWATCH_GATE_TOKEN, which opens the
# verdict and nothing else.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: claims-model
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: claims-model}
  service: {port: 8080}
  analysis:
    interval: 10m
    threshold: 5
    stepWeights: [10]
    webhooks:
      - name: cohortwatch-promote
        type: confirm-promotion
        url: http://flagger:GATE_TOKEN@cohortwatch.monitoring:8470/api/v1/monitors/claims-triage/gate/promote?challenger=v2
        timeout: 20s
        muteAlert: true
      - name: cohortwatch-reject
        type: rollback
        url: http://flagger:GATE_TOKEN@cohortwatch.monitoring:8470/api/v1/monitors/claims-triage/gate/reject?challenger=v2
        timeout: 20s
