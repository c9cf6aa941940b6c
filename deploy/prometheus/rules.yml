# Written by `python -m deploy.generate` from deploy/generate/rules.py.
groups:
- name: cohortwatch
  rules:
  - record: monitor:cohortwatch_last_seen_timestamp_seconds:max
    expr: topk by (monitor) (1, max by (monitor, owner) (timestamp(cohortwatch_monitor_info)) or last_over_time(monitor:cohortwatch_last_seen_timestamp_seconds:max[86400s]) > time() - 86400)
  - record: monitor_tally:cohortwatch_intake_events:max
    expr: max by (monitor, tally) (cohortwatch_intake_events) and on (monitor) ((cohortwatch_evaluation_timestamp_seconds > time() - 60) and cohortwatch_reading_history == 0)
  - record: monitor:cohortwatch_joined_labels:max
    expr: sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"labels"}) - sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"orphan_labels"})
  - record: finding:cohortwatch_finding:held
    expr: max by (monitor, owner, finding, kind, certainty, metric, cohort, missing_labels) (cohortwatch_finding) or (finding:cohortwatch_finding:held unless on (monitor) ((cohortwatch_evaluation_timestamp_seconds > time() - 60) and cohortwatch_reading_history == 0)) and on (monitor) monitor:cohortwatch_last_seen_timestamp_seconds:max
  - record: finding_version:cohortwatch_finding:held
    expr: max by (monitor, finding, version, basis) (cohortwatch_finding) or (finding_version:cohortwatch_finding:held unless on (monitor) ((cohortwatch_evaluation_timestamp_seconds > time() - 60) and cohortwatch_reading_history == 0)) and on (monitor) monitor:cohortwatch_last_seen_timestamp_seconds:max
  - record: finding_field:cohortwatch_finding_evidence:held
    expr: max by (monitor, finding, field) (label_replace({__name__=~"cohortwatch_finding_(.+)"}, "field", "$1", "__name__", "cohortwatch_finding_(.+)")) or (finding_field:cohortwatch_finding_evidence:held unless on (monitor) ((cohortwatch_evaluation_timestamp_seconds > time() - 60) and cohortwatch_reading_history == 0)) and on (monitor) monitor:cohortwatch_last_seen_timestamp_seconds:max
  - alert: CohortwatchFindingConfirmed
    expr: finding:cohortwatch_finding:held{certainty="confirmed"}
    for: 0s
    labels:
      severity: page
      scope: model
      service: cohortwatch
    annotations:
      summary: "{{ $labels.monitor }}, version {{ with printf `finding_version:cohortwatch_finding:held{monitor=%q,finding=%q}` $labels.monitor $labels.finding | query }}{{ . | first | label \"version\" }}{{ else }}unknown{{ end }}: {{ $labels.metric }} {{ if eq $labels.cohort \"all\" }}overall{{ else }}in {{ $labels.cohort }}{{ end }} {{ if eq $labels.kind \"budget\" }}is outside its budget{{ else if eq $labels.metric \"share_of_cases\" }}has all but vanished{{ else if eq $labels.metric \"score_distribution\" }}has shifted{{ else if eq $labels.kind \"gap\" }}is worse than in another cohort by more than the allowed gap{{ else if eq $labels.kind \"change\" }}is worse than in its own past{{ else }}is worse than the incumbent's{{ end }}"
      description: '{{ if eq $labels.kind "comparison" }}Gain{{ else }}Estimate{{ end }} {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="estimate"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.3g" }}{{ else }}unknown{{ end }} ({{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="numerator"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.12g" }}{{ else }}unknown{{ end }} / {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="denominator"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.12g" }}{{ else }}unknown{{ end }} cases), interval {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="lower"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.3g" }}{{ else }}unknown{{ end }} to {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="upper"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.3g" }}{{ else }}unknown{{ end }}. Cases without a label: {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="missing_cases"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.12g" }}{{ else }}unknown{{ end }}. {{ if eq $labels.kind "gap" "change" }}Compared with {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="reference_estimate"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.3g" }}{{ else }}unknown{{ end }} ({{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="reference_numerator"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.12g" }}{{ else }}unknown{{ end }} / {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="reference_denominator"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.12g" }}{{ else }}unknown{{ end }} cases). {{ end }}{{ if eq $labels.kind "budget" }}Budget{{ else }}Tolerance{{ end }}: {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="limit"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.3g" }}{{ else }}unknown{{ end }}. Decisions from {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="start_timestamp_seconds"}` $labels.monitor $labels.finding | query }}{{ . | first | value | humanizeTimestamp }}{{ else }}unknown{{ end }} to {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="end_timestamp_seconds"}` $labels.monitor $labels.finding | query }}{{ . | first | value | humanizeTimestamp }}{{ else }}unknown{{ end }}.'
      runbook_url: http://127.0.0.1:8470/runbook#cohortwatchfindingconfirmed
      status_url: http://127.0.0.1:8470/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}{{ with $labels.finding }}&finding={{ . }}{{ end }}
  - alert: CohortwatchFindingSuspected
    expr: finding:cohortwatch_finding:held{certainty="suspected"}
    for: 0s
    labels:
      severity: ticket
      scope: model
      service: cohortwatch
    annotations:
      summary: "{{ $labels.monitor }}, version {{ with printf `finding_version:cohortwatch_finding:held{monitor=%q,finding=%q}` $labels.monitor $labels.finding | query }}{{ . | first | label \"version\" }}{{ else }}unknown{{ end }}: {{ $labels.metric }} {{ if eq $labels.cohort \"all\" }}overall{{ else }}in {{ $labels.cohort }}{{ end }} {{ if eq $labels.kind \"budget\" }}is outside its budget{{ else if eq $labels.metric \"share_of_cases\" }}has all but vanished{{ else if eq $labels.metric \"score_distribution\" }}has shifted{{ else if eq $labels.kind \"gap\" }}is worse than in another cohort by more than the allowed gap{{ else if eq $labels.kind \"change\" }}is worse than in its own past{{ else }}is worse than the incumbent's{{ end }}"
      description: '{{ if eq $labels.kind "comparison" }}Gain{{ else }}Estimate{{ end }} {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="estimate"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.3g" }}{{ else }}unknown{{ end }} ({{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="numerator"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.12g" }}{{ else }}unknown{{ end }} / {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="denominator"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.12g" }}{{ else }}unknown{{ end }} cases), interval {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="lower"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.3g" }}{{ else }}unknown{{ end }} to {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="upper"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.3g" }}{{ else }}unknown{{ end }}. Cases without a label: {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="missing_cases"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.12g" }}{{ else }}unknown{{ end }}. {{ if eq $labels.kind "gap" "change" }}Compared with {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="reference_estimate"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.3g" }}{{ else }}unknown{{ end }} ({{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="reference_numerator"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.12g" }}{{ else }}unknown{{ end }} / {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="reference_denominator"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.12g" }}{{ else }}unknown{{ end }} cases). {{ end }}{{ if eq $labels.kind "budget" }}Budget{{ else }}Tolerance{{ end }}: {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="limit"}` $labels.monitor $labels.finding | query }}{{ . | first | value | printf "%.3g" }}{{ else }}unknown{{ end }}. Decisions from {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="start_timestamp_seconds"}` $labels.monitor $labels.finding | query }}{{ . | first | value | humanizeTimestamp }}{{ else }}unknown{{ end }} to {{ with printf `finding_field:cohortwatch_finding_evidence:held{monitor=%q,finding=%q,field="end_timestamp_seconds"}` $labels.monitor $labels.finding | query }}{{ . | first | value | humanizeTimestamp }}{{ else }}unknown{{ end }}. {{ $basis := "" }}{{ with printf `finding_version:cohortwatch_finding:held{monitor=%q,finding=%q}` $labels.monitor $labels.finding | query }}{{ $basis = . | first | label "basis" }}{{ end }}{{ if eq $basis "forecast" }}This is a forecast from scores, and no measurement.{{ else if eq $basis "early_labels" }}This rests on early labels, and the rest could overturn it.{{ else }}The missing labels could overturn this.{{ end }}'
      runbook_url: http://127.0.0.1:8470/runbook#cohortwatchfindingsuspected
      status_url: http://127.0.0.1:8470/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}{{ with $labels.finding }}&finding={{ . }}{{ end }}
  - alert: CohortwatchAbsent
    expr: absent(monitor:cohortwatch_last_seen_timestamp_seconds:max)
    for: 2m
    labels:
      severity: page
      scope: pipeline
      service: cohortwatch
      owner: platform
    annotations:
      summary: Prometheus sees no cohortwatch worker
      description: No model is being watched. Check that the workers run, that they reach Kafka, and that Prometheus can scrape them. A scrape needs the workers' token.
      runbook_url: http://127.0.0.1:8470/runbook#cohortwatchabsent
      status_url: http://127.0.0.1:8470/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}{{ with $labels.finding }}&finding={{ . }}{{ end }}
  - alert: CohortwatchMonitorDown
    expr: monitor:cohortwatch_last_seen_timestamp_seconds:max unless on (monitor) (cohortwatch_evaluation_timestamp_seconds > time() - 60)
    for: 2m
    labels:
      severity: page
      scope: pipeline
      service: cohortwatch
    annotations:
      summary: '{{ $labels.monitor }} is not being evaluated'
      description: No worker has a fresh report, so new findings go unseen and old ones are held. A worker was last scraped at {{ $value | humanizeTimestamp }}. Check that the workers run, that they reach Kafka, and that Prometheus can scrape them.
      runbook_url: http://127.0.0.1:8470/runbook#cohortwatchmonitordown
      status_url: http://127.0.0.1:8470/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}{{ with $labels.finding }}&finding={{ . }}{{ end }}
  - alert: CohortwatchMonitorFailing
    expr: (max by (monitor, cause) (cohortwatch_monitor_failing)) * on (monitor) group_left (owner) group by (monitor, owner) (monitor:cohortwatch_last_seen_timestamp_seconds:max)
    for: 2m
    labels:
      severity: page
      scope: serving
      service: cohortwatch
    annotations:
      summary: A worker cannot run {{ $labels.monitor }}
      description: 'It keeps trying, and its other monitors go on. The cause: {{ $labels.cause }}'
      runbook_url: http://127.0.0.1:8470/runbook#cohortwatchmonitorfailing
      status_url: http://127.0.0.1:8470/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}{{ with $labels.finding }}&finding={{ . }}{{ end }}
  - alert: CohortwatchTooFewReplicas
    expr: (count by (monitor) (max by (monitor, topic) (cohortwatch_replicas_short) > 0)) * on (monitor) group_left (owner) group by (monitor, owner) (monitor:cohortwatch_last_seen_timestamp_seconds:max)
    for: 15m
    labels:
      severity: ticket
      scope: serving
      service: cohortwatch
    annotations:
      summary: '{{ $labels.monitor }} has topics with too few replicas'
      description: A broker's lost disk could lose its state. `cohortwatch check` names the topics.
      runbook_url: http://127.0.0.1:8470/runbook#cohortwatchtoofewreplicas
      status_url: http://127.0.0.1:8470/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}{{ with $labels.finding }}&finding={{ . }}{{ end }}
  - alert: CohortwatchAsOfStalled
    expr: (max by (monitor) (cohortwatch_as_of_age_seconds) > 300) * on (monitor) group_left (owner) group by (monitor, owner) (monitor:cohortwatch_last_seen_timestamp_seconds:max)
    for: 5m
    labels:
      severity: page
      scope: pipeline
      service: cohortwatch
    annotations:
      summary: '{{ $labels.monitor }} is {{ $value | humanizeDuration }} behind its topics'
      description: 'Its reports describe the past, and its gate holds. Unread records: {{ with printf `sum(max by (topic, partition) (cohortwatch_lag_records{monitor=%q}))` $labels.monitor | query }}{{ . | first | value | printf "%.0f" }}{{ else }}unknown{{ end }}.'
      runbook_url: http://127.0.0.1:8470/runbook#cohortwatchasofstalled
      status_url: http://127.0.0.1:8470/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}{{ with $labels.finding }}&finding={{ . }}{{ end }}
  - alert: CohortwatchStillReadingHistory
    expr: (max by (monitor) (cohortwatch_reading_history) == 1) * on (monitor) group_left (owner) group by (monitor, owner) (monitor:cohortwatch_last_seen_timestamp_seconds:max)
    for: 1h
    labels:
      severity: ticket
      scope: pipeline
      service: cohortwatch
    annotations:
      summary: '{{ $labels.monitor }} has been reading history for over an hour'
      description: 'It can raise no finding until it is done. Unread records: {{ with printf `sum(max by (topic, partition) (cohortwatch_lag_records{monitor=%q}))` $labels.monitor | query }}{{ . | first | value | printf "%.0f" }}{{ else }}unknown{{ end }}.'
      runbook_url: http://127.0.0.1:8470/runbook#cohortwatchstillreadinghistory
      status_url: http://127.0.0.1:8470/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}{{ with $labels.finding }}&finding={{ . }}{{ end }}
  - alert: CohortwatchReportsNotShared
    expr: (min by (monitor) (cohortwatch_redis_up and (cohortwatch_evaluation_timestamp_seconds > time() - 60)) == 0) * on (monitor) group_left (owner) group by (monitor, owner) (monitor:cohortwatch_last_seen_timestamp_seconds:max)
    for: 5m
    labels:
      severity: ticket
      scope: serving
      service: cohortwatch
    annotations:
      summary: '{{ $labels.monitor }}: reports cannot be written to Redis'
      description: Every other worker serves a stale report or none, and its gate holds. `cohortwatch check --redis` names the cause.
      runbook_url: http://127.0.0.1:8470/runbook#cohortwatchreportsnotshared
      status_url: http://127.0.0.1:8470/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}{{ with $labels.finding }}&finding={{ . }}{{ end }}
  - alert: CohortwatchPredictionsStopped
    expr: (max by (monitor) (cohortwatch_decision_overdue_seconds) > 0) * on (monitor) group_left (owner) group by (monitor, owner) (monitor:cohortwatch_last_seen_timestamp_seconds:max)
    for: 5m
    labels:
      severity: page
      scope: serving
      service: cohortwatch
    annotations:
      summary: '{{ $labels.monitor }} gets no predictions'
      description: The pause is {{ $value | humanizeDuration }} longer than nights and weekends explain. If the model is still in use, nothing is watching it.
      runbook_url: http://127.0.0.1:8470/runbook#cohortwatchpredictionsstopped
      status_url: http://127.0.0.1:8470/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}{{ with $labels.finding }}&finding={{ . }}{{ end }}
  - alert: CohortwatchLabelsSilent
    expr: (max by (monitor) (cohortwatch_label_silence_seconds) > clamp_min(max by (monitor) (cohortwatch_maturity_seconds) / 4, 900)) * on (monitor) group_left (owner) group by (monitor, owner) (monitor:cohortwatch_last_seen_timestamp_seconds:max)
    for: 5m
    labels:
      severity: page
      scope: feed
      service: cohortwatch
    annotations:
      summary: '{{ $labels.monitor }} has had no label for {{ $value | humanizeDuration }}'
      description: 'Decisions went on all that time, and will be missing unless their labels come. So far: {{ with printf `sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"predictions"}) and on (monitor) monitor:cohortwatch_last_seen_timestamp_seconds:max{monitor=%q}` $labels.monitor | query }}{{ . | first | value | printf "%.0f" }}{{ else }}unknown{{ end }} predictions and {{ with printf `sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"labels"}) and on (monitor) monitor:cohortwatch_last_seen_timestamp_seconds:max{monitor=%q}` $labels.monitor | query }}{{ . | first | value | printf "%.0f" }}{{ else }}unknown{{ end }} labels.'
      runbook_url: http://127.0.0.1:8470/runbook#cohortwatchlabelssilent
      status_url: http://127.0.0.1:8470/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}{{ with $labels.finding }}&finding={{ . }}{{ end }}
  - alert: CohortwatchJoinRateCollapsed
    expr: (clamp_min((monitor:cohortwatch_joined_labels:max - min_over_time(monitor:cohortwatch_joined_labels:max[1h1s:1m])), 0) / ((sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"labels"}) - min_over_time(sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"labels"})[1h1s:1m])) >= 100) < clamp_min(monitor:cohortwatch_joined_labels:max / sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"labels"}) / 2, 0.01)) * on (monitor) group_left (owner) group by (monitor, owner) (monitor:cohortwatch_last_seen_timestamp_seconds:max)
    for: 15m
    labels:
      severity: page
      scope: feed
      service: cohortwatch
    annotations:
      summary: '{{ $labels.monitor }}: only {{ $value | humanizePercentage }} of labels join'
      description: '{{ with printf `(monitor:cohortwatch_joined_labels:max - min_over_time(monitor:cohortwatch_joined_labels:max[1h1s:1m])) and on (monitor) monitor:cohortwatch_last_seen_timestamp_seconds:max{monitor=%q}` $labels.monitor | query }}{{ . | first | value | printf "%.0f" }}{{ else }}unknown{{ end }} of {{ with printf `(sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"labels"}) - min_over_time(sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"labels"})[1h1s:1m])) and on (monitor) monitor:cohortwatch_last_seen_timestamp_seconds:max{monitor=%q}` $labels.monitor | query }}{{ . | first | value | printf "%.0f" }}{{ else }}unknown{{ end }} labels in the last 1h, against {{ with printf `monitor:cohortwatch_joined_labels:max and on (monitor) monitor:cohortwatch_last_seen_timestamp_seconds:max{monitor=%q}` $labels.monitor | query }}{{ . | first | value | printf "%.0f" }}{{ else }}unknown{{ end }} of {{ with printf `sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"labels"}) and on (monitor) monitor:cohortwatch_last_seen_timestamp_seconds:max{monitor=%q}` $labels.monitor | query }}{{ . | first | value | printf "%.0f" }}{{ else }}unknown{{ end }} in all.'
      runbook_url: http://127.0.0.1:8470/runbook#cohortwatchjoinratecollapsed
      status_url: http://127.0.0.1:8470/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}{{ with $labels.finding }}&finding={{ . }}{{ end }}
  - alert: CohortwatchRejectsRising
    expr: (((sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"rejected"}) - min_over_time(sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"rejected"})[15m1s:1m])) >= 10) / (sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"predictions|labels|attributes|rejected"}) - min_over_time(sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"predictions|labels|attributes|rejected"})[15m1s:1m])) > clamp(2 * sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"rejected"}) / sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"predictions|labels|attributes|rejected"}), 0.01, 0.1)) * on (monitor) group_left (owner) group by (monitor, owner) (monitor:cohortwatch_last_seen_timestamp_seconds:max)
    for: 5m
    labels:
      severity: page
      scope: feed
      service: cohortwatch
    annotations:
      summary: '{{ $labels.monitor }} rejects {{ $value | humanizePercentage }} of its events'
      description: '{{ with printf `(sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"rejected"}) - min_over_time(sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"rejected"})[15m1s:1m])) and on (monitor) monitor:cohortwatch_last_seen_timestamp_seconds:max{monitor=%q}` $labels.monitor | query }}{{ . | first | value | printf "%.0f" }}{{ else }}unknown{{ end }} of {{ with printf `(sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"predictions|labels|attributes|rejected"}) - min_over_time(sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"predictions|labels|attributes|rejected"})[15m1s:1m])) and on (monitor) monitor:cohortwatch_last_seen_timestamp_seconds:max{monitor=%q}` $labels.monitor | query }}{{ . | first | value | printf "%.0f" }}{{ else }}unknown{{ end }} events in the last 15m. The causes are in the topic cohortwatch.{{ $labels.monitor }}.rejects.'
      runbook_url: http://127.0.0.1:8470/runbook#cohortwatchrejectsrising
      status_url: http://127.0.0.1:8470/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}{{ with $labels.finding }}&finding={{ . }}{{ end }}
  - alert: CohortwatchInputLost
    expr: (sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"lost"}) > 0 unless sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"lost"}) <= max_over_time(sum by (monitor) (monitor_tally:cohortwatch_intake_events:max{tally=~"lost"})[1d:5m] offset 1h)) * on (monitor) group_left (owner) group by (monitor, owner) (monitor:cohortwatch_last_seen_timestamp_seconds:max)
    for: 0s
    labels:
      severity: page
      scope: feed
      service: cohortwatch
    annotations:
      summary: '{{ $labels.monitor }}: Kafka deleted input before it was read'
      description: 'Records lost so far: {{ $value | printf "%.0f" }}. The gate holds.'
      runbook_url: http://127.0.0.1:8470/runbook#cohortwatchinputlost
      status_url: http://127.0.0.1:8470/{{ with $labels.monitor }}?monitor={{ . }}{{ end }}{{ with $labels.finding }}&finding={{ . }}{{ end }}
