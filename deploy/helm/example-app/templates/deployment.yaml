apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
        {{- include "memsieve.podLabels" .Subcharts.memsieve | nindent 8 }}
    spec:
      initContainers:
        {{- include "memsieve.sidecar" .Subcharts.memsieve | nindent 8 }}
      containers:
        - name: app
          image: {{ .Values.image }}
          env:
            # For the application to pass on: MemoryClient(host=os.environ["MEMORY_URL"]).
            - name: MEMORY_URL
              value: http://127.0.0.1:{{ .Values.memsieve.ports.data }}/proxy/memories
            # The client's key, in place of the store's.
            - name: MEM0_API_KEY
              valueFrom:
                secretKeyRef: {name: {{ .Values.memsieve.secret }}, key: APP_KEY}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        {{- include "memsieve.volumes" .Subcharts.memsieve | nindent 8 }}
