{{- if .Values.prometheusRule.enabled }}
{{- $forwarded := "http://127.0.0.1:8470" }}
{{- $worker := .Values.prometheusRule.workerUrl | default $forwarded | trimSuffix "/" }}
{{- $runbook := .Values.prometheusRule.runbookUrl | default (printf "%s/runbook" $worker) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "cohortwatch.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/rules.yml" | replace (printf "%s/runbook" $forwarded) $runbook | replace $forwarded $worker | nindent 2 }}
{{- end }}
