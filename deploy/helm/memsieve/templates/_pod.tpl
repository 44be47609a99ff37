{{/* An item of `initContainers`. Put it first, and `memsieve.volumes` among the Pod's volumes. */}}
{{- define "memsieve.sidecar" -}}
{{- if ne .Values.mode "sidecar" -}}
{{- fail "the template memsieve.sidecar needs the value `mode: sidecar`" -}}
{{- end -}}
- restartPolicy: Always
  {{- include "memsieve.container" . | nindent 2 }}
{{- end -}}

{{- define "memsieve.container" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository -}}
{{- $keys := list "MEMSIEVE_SECRET" "MEMSIEVE_OPERATOR_KEY" -}}
{{- if and (eq .Values.store.kind "redis") (not .Values.config.redis_url) -}}
{{- $keys = append $keys "MEMSIEVE_REDIS_URL" -}}
{{- end -}}
name: memsieve
image: {{ printf "%s%s%s" $repository (hasPrefix "sha256:" $tag | ternary "@" ":") $tag | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [memsieve, serve, --config, /etc/memsieve/memsieve.yaml]
envFrom:
  - secretRef: {name: {{ .Values.secret | quote }}}
env:
  {{- /* Named one by one, so that no Pod starts without them and makes keys or a store of its own. */}}
  {{- range $keys }}
  - name: {{ . }}
    valueFrom:
      secretKeyRef: {name: {{ $.Values.secret | quote }}, key: {{ . }}}
  {{- end }}
  {{- /* A new config needs new Pods. A new policy doesn't. */}}
  - name: CONFIG_CHECKSUM
    value: {{ include "memsieve.config" . | sha256sum | quote }}
  {{- with .Values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
ports:
  - {name: memsieve-status, containerPort: {{ .Values.ports.monitoring }}}
  {{- if eq .Values.mode "shared" }}
  - {name: memsieve, containerPort: {{ .Values.ports.data }}}
  {{- end }}
{{- /* /readyz may wait five seconds for Redis. */}}
startupProbe:
  httpGet: {path: /readyz, port: memsieve-status}
  periodSeconds: 1
  timeoutSeconds: 7
  failureThreshold: 300
{{- if .Values.readinessProbe }}
readinessProbe:
  httpGet: {path: /readyz, port: memsieve-status}
  periodSeconds: 5
  timeoutSeconds: 7
{{- end }}
livenessProbe:
  httpGet: {path: /healthz, port: memsieve-status}
  periodSeconds: 10
  timeoutSeconds: 7
  failureThreshold: 6
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
volumeMounts:
  - {name: memsieve-config, mountPath: /etc/memsieve, readOnly: true}
  {{- /* A whole folder: with a subPath, the file would never change. */}}
  - {name: memsieve-policy, mountPath: /etc/memsieve-policy, readOnly: true}
  - {name: memsieve-data, mountPath: /var/lib/memsieve}
  - {name: memsieve-tmp, mountPath: /tmp}
  {{- if .Values.tlsSecret }}
  - {name: memsieve-tls, mountPath: /etc/memsieve-tls, readOnly: true}
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "memsieve.volumes" -}}
- name: memsieve-config
  configMap: {name: {{ include "memsieve.name" . }}}
- name: memsieve-policy
  configMap: {name: {{ include "memsieve.name" . }}-policy}
- name: memsieve-data
  {{- if eq .Values.store.kind "volume" }}
  persistentVolumeClaim: {claimName: {{ .Values.store.claim | quote }}}
  {{- else }}
  emptyDir: {}
  {{- end }}
- name: memsieve-tmp
  emptyDir: {}
{{- with .Values.tlsSecret }}
- name: memsieve-tls
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}
