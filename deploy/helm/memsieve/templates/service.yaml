{{- if eq .Values.mode "shared" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "memsieve.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "memsieve.podLabels" . | nindent 4 }}
  ports:
    - {name: {{ empty .Values.tlsSecret | ternary "http" "https" }}, port: {{ .Values.ports.data }}, targetPort: memsieve}
    {{- range $upstream := .Values.config.upstreams }}
    {{- if eq (toString $upstream.kind) "pgvector" }}
    {{- $port := include "memsieve.postgresPort" $upstream }}
    - {name: tcp-postgres-{{ $port }}, port: {{ $port }}}
    {{- end }}
    {{- end }}
{{- end }}
