apiVersion: apps/v1
kind: Deployment
metadata:
  name: example-app
  labels:
    memsieve/sidecar: "true"
spec:
  selector:
    matchLabels: {app: example-app}
  template:
    metadata:
      labels: {app: example-app}
    spec:
      containers:
        - name: app
          image: your-app
          env:
            # For the application to pass on: MemoryClient(host=os.environ["MEMORY_URL"]).
            - name: MEMORY_URL
              value: http://127.0.0.1:8700/proxy/memories
            # The client's key, in place of the store's.
            - name: MEM0_API_KEY
              valueFrom:
                secretKeyRef: {name: memsieve, key: APP_KEY}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
