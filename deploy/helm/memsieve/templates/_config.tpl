{{/* memsieve.yaml. */}}
{{- define "memsieve.config" -}}
{{- include "memsieve.check" . -}}
{{- $config := deepCopy .Values.config -}}
{{- $host := eq .Values.mode "sidecar" | ternary "127.0.0.1" .Values.bindAddress -}}
{{- $_ := set $config "listen" (printf "%s:%d" $host (int .Values.ports.data)) -}}
{{- $_ = set $config "monitoring_listen" (printf "%s:%d" .Values.bindAddress (int .Values.ports.monitoring)) -}}
{{- $_ = set $config "data_dir" "/var/lib/memsieve" -}}
{{- $_ = set $config "policy" "/etc/memsieve-policy/policy.yaml" -}}
{{- if .Values.tlsSecret -}}
{{- $_ = set $config "tls" (dict "cert_file" "/etc/memsieve-tls/tls.crt" "key_file" "/etc/memsieve-tls/tls.key") -}}
{{- end -}}
{{- range $upstream := $config.upstreams -}}
{{- if eq (toString $upstream.kind) "pgvector" -}}
{{- $_ = set $upstream "listen" (printf "%s:%s" $host (include "memsieve.postgresPort" $upstream)) -}}
{{- end -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}

{{/* Of a pgvector upstream's `listen`, only the port is the user's to choose. */}}
{{- define "memsieve.postgresPort" -}}
{{ .listen | default "8732" | toString | splitList ":" | last }}
{{- end -}}

{{/* Values that would lose records or show a password. */}}
{{- define "memsieve.check" -}}
{{- $values := .Values -}}
{{- range $setting, $instead := dict "listen" "ports.data" "monitoring_listen" "ports.monitoring" "data_dir" "store" "policy" "policy" "tls" "tlsSecret" -}}
{{- if hasKey $values.config $setting -}}
{{- fail (printf "the chart sets config.%s; use the value `%s`" $setting $instead) -}}
{{- end -}}
{{- end -}}
{{- $urls := dict "redis_url" $values.config.redis_url -}}
{{- range $name, $upstream := $values.config.upstreams -}}
{{- $_ := set $urls (printf "upstreams.%s.url" $name) $upstream.url -}}
{{- end -}}
{{- range $setting, $url := $urls -}}
{{- if regexMatch "://[^/@]*:[^/]*@|[?&]password=" (toString $url) -}}
{{- fail (printf "config.%s holds a password, which would stand in a ConfigMap; put it in the Secret, and name it with redis_password_env or api_key_env" $setting) -}}
{{- end -}}
{{- end -}}
{{- if ne (eq $values.store.kind "volume") (not (empty $values.store.claim)) -}}
{{- fail "store.kind `volume` and store.claim go together" -}}
{{- end -}}
{{- if ne $values.store.kind "redis" -}}
{{- if $values.config.redis_url -}}
{{- fail "config.redis_url needs store.kind `redis`" -}}
{{- end -}}
{{- if and (eq $values.mode "shared") (or $values.autoscaling.enabled (gt (int $values.replicas) 1)) -}}
{{- fail "replicas share their records only through Redis; set store.kind to `redis`, or replicas to 1 with no autoscaling" -}}
{{- end -}}
{{- end -}}
{{- if eq (int $values.ports.data) (int $values.ports.monitoring) -}}
{{- fail "ports.data and ports.monitoring must differ" -}}
{{- end -}}
{{- if and (eq $values.mode "sidecar") $values.tlsSecret -}}
{{- fail "tlsSecret is for the mode `shared`; a sidecar's data port is on loopback" -}}
{{- end -}}
{{- end -}}
