# Argo Rollouts 1.8 or later. It asks once a minute until there is a verdict: promote goes on, and reject aborts.
# While the gate holds or no worker answers, the rollout stays at its step. Use it as a step of a Rollout:
#
#   steps:
#     - setWeight: 10
#     - analysis:
#         templates: [{templateName: cohortwatch}]
#         args: [{name: monitor, value: claims-triage}, {name: challenger, value: v2}]
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: cohortwatch
spec:
  args:
    - name: monitor
    - name: challenger # the version as the predictions carry it; no verdict on another can promote it
    - name: token
      valueFrom:
        secretKeyRef: {name: cohortwatch-gate, key: token} # in the Rollout's own namespace
  metrics:
    - name: verdict
      interval: 1m # without it, Argo asks only once
      successCondition: result == "promote"
      consecutiveSuccessLimit: 1
      failureCondition: result == "reject"
      failureLimit: 0
      # A hold is inconclusive, and an outage an error. Argo has no word for "no limit" on either.
      inconclusiveLimit: 2000000000
      consecutiveErrorLimit: 2000000000
      provider:
        web:
          method: POST
          url: "http://cohortwatch.monitoring:8470/api/v1/monitors/{{args.monitor}}/gate/verdict"
          # Argo escapes arguments for JSON, but neither for a URL nor for a header.
          jsonBody: {challenger: "{{args.challenger}}", token: "{{args.token}}"}
          jsonPath: "{$.verdict}"
          timeoutSeconds: 20
