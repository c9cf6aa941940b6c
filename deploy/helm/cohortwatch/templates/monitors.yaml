{{- $_ := required "give a monitor file: --set-file monitors.NAME=FILE" (keys .Values.monitors | join "") -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cohortwatch.metadata" . | nindent 2 }}
data:
  {{- range $name, $text := .Values.monitors }}
  {{ $name }}.yaml: {{ toJson $text }}
  {{- end }}
