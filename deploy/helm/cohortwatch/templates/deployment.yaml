{{- if gt (int .Values.replicas) 1 }}
{{- $_ := required "set redis.url, so that any replica can answer, or replicas=1" .Values.redis.url }}
{{- end -}}
# Kafka holds all the state, so workers need neither volumes nor stable names.
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cohortwatch.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  progressDeadlineSeconds: 1800
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "cohortwatch.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cohortwatch.labels" . | nindent 8 }}
      annotations:
        checksum/monitors: {{ toJson .Values.monitors | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false # or Services named cohortwatch-* would set COHORTWATCH_* variables
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "cohortwatch.selector" . | nindent 14 }}
      containers:
        - name: worker
          image: "{{ required "set image.repository" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - worker
            - --config
            {{- range $name, $_ := .Values.monitors }}
            - /etc/cohortwatch/{{ $name }}.yaml
            {{- end }}
            - {{ required "set kafka.broker" .Values.kafka.broker | printf "--broker=%s" | quote }}
            - --data-dir=/tmp/cohortwatch
            - --host=0.0.0.0
            - --port=8470
            {{- with .Values.redis.url }}
            - {{ printf "--redis=%s" . | quote }}
            {{- end }}
            {{- with .Values.kafka.replication }}
            - --replication={{ . }}
            {{- end }}
            {{- if .Values.kafka.existingTopics }}
            - --existing-topics
            {{- end }}
            {{- if not .Values.auth.enabled }}
            - --no-auth
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- if .Values.auth.enabled }}
            - {name: COHORTWATCH_TOKEN_FILE, value: /run/cohortwatch/token}
            {{- if .Values.auth.gateToken }}
            - {name: COHORTWATCH_GATE_TOKEN_FILE, value: /run/cohortwatch/gate-token}
            {{- end }}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
            - {name: HOME, value: /tmp}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - {name: http, containerPort: 8470}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: monitors, mountPath: /etc/cohortwatch, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            {{- if .Values.auth.enabled }}
            - {name: token, mountPath: /run/cohortwatch, readOnly: true}
            {{- end }}
            {{- range $place, $name := .Values.secretFiles }}
            - {name: secret-{{ $place }}, mountPath: "/run/secrets/{{ $name }}", readOnly: true}
            {{- end }}
      volumes:
        - name: monitors
          configMap: {name: {{ include "cohortwatch.name" . }}}
        - name: scratch
          emptyDir: {}
        {{- if .Values.auth.enabled }}
        - name: token
          secret: {secretName: {{ quote .Values.auth.existingSecret }}, defaultMode: 288} # 0440
        {{- end }}
        {{- range $place, $name := .Values.secretFiles }}
        - name: secret-{{ $place }}
          secret: {secretName: {{ quote $name }}, defaultMode: 288}
        {{- end }}
