apiVersion: v1
kind: Service
metadata:
  {{- include "cohortwatch.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "cohortwatch.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
