{{- define "cohortwatch.name" -}}
{{- ternary .Release.Name (printf "%s-cohortwatch" .Release.Name) (contains "cohortwatch" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "cohortwatch.selector" -}}
app.kubernetes.io/name: cohortwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "cohortwatch.labels" -}}
{{ include "cohortwatch.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "cohortwatch.metadata" -}}
name: {{ include "cohortwatch.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "cohortwatch.labels" . | nindent 2 }}
{{- end -}}
