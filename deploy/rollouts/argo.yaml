# Argo Rollouts: promote goes on, reject aborts, and hold (neither condition) pauses the rollout.
# Use it as a step of a Rollout, after a pause longer than the monitor's maturity. Resuming a paused rollout
# by hand overrides the hold, so ask `cohortwatch gate --url` first.
#
#   steps:
#     - setWeight: 10
#     - pause: {duration: 840h}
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
        secretKeyRef: {name: cohortwatch-token, key: token}
  metrics:
    - name: verdict
      successCondition: result == "promote"
      failureCondition: result == "reject"
      consecutiveErrorLimit: 30 # errors are retried, and abort the rollout past this many
      provider:
        web:
          url: "http://cohortwatch.monitoring:8470/api/v1/monitors/{{args.monitor}}/gate?challenger={{args.challenger}}"
          headers:
            - {key: Authorization, value: "Bearer {{args.token}}"}
          jsonPath: "{$.verdict}"
          timeoutSeconds: 20
