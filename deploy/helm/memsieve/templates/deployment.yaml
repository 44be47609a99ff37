{{- if eq .Values.mode "shared" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "memsieve.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    {{- if eq .Values.store.kind "redis" }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "memsieve.podLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels := merge (include "memsieve.podLabels" . | fromYaml) .Values.podLabels (include "memsieve.labels" . | fromYaml) }}
        {{- toYaml $labels | nindent 8 }}
      {{- $annotations := deepCopy .Values.podAnnotations }}
      {{- if not .Values.metrics.podMonitor }}
      {{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString .Values.ports.monitoring)) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext: {fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      containers:
        {{- /* Keep serving until every node has heard that this Pod is going. */}}
        - lifecycle:
            preStop: {sleep: {seconds: 5}}
          {{- include "memsieve.container" . | nindent 10 }}
      volumes:
        {{- include "memsieve.volumes" . | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "memsieve.podLabels" . | nindent 14 }}
      {{- range $name, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $name $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
