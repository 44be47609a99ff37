apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "memsieve.metadata" . | nindent 2 }}
data:
  memsieve.yaml: |
    {{- include "memsieve.config" . | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "memsieve.name" . }}-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "memsieve.labels" . | nindent 4 }}
data:
  {{- dict "policy.yaml" .Values.policy | toYaml | nindent 2 }}
