{{- define "memsieve.name" -}}
{{- if contains "memsieve" .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ .Release.Name }}-memsieve
{{- end -}}
{{- end -}}

{{/* On every Pod that runs this release's memsieve, an application's too. */}}
{{- define "memsieve.podLabels" -}}
memsieve/instance: {{ include "memsieve.name" . | quote }}
{{- end -}}

{{- define "memsieve.labels" -}}
app.kubernetes.io/name: memsieve
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "memsieve.metadata" -}}
name: {{ include "memsieve.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "memsieve.labels" . | nindent 2 }}
{{- end -}}
