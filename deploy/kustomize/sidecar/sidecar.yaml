apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: memsieve
          restartPolicy: Always
          # Name yours with `images`.
          image: memsieve
          command: [memsieve, serve, --config, /etc/memsieve/memsieve.yaml]
          envFrom:
            - secretRef: {name: memsieve}
          env:
            # Named one by one, so that no Pod starts without them and makes keys or a store of its own.
            - name: MEMSIEVE_SECRET
              valueFrom:
                secretKeyRef: {name: memsieve, key: MEMSIEVE_SECRET}
            - name: MEMSIEVE_OPERATOR_KEY
              valueFrom:
                secretKeyRef: {name: memsieve, key: MEMSIEVE_OPERATOR_KEY}
            - name: MEMSIEVE_REDIS_URL
              valueFrom:
                secretKeyRef: {name: memsieve, key: MEMSIEVE_REDIS_URL}
            - {name: MEMSIEVE_LISTEN, value: "127.0.0.1:8700"}
            - {name: MEMSIEVE_MONITORING_LISTEN, value: "0.0.0.0:8701"}
            - {name: MEMSIEVE_DATA_DIR, value: /var/lib/memsieve}
            - {name: MEMSIEVE_POLICY, value: /etc/memsieve-policy/policy.yaml}
            - {name: MEMSIEVE_LOG_FORMAT, value: json}
          ports:
            - {name: memsieve-status, containerPort: 8701}
          # /readyz may wait five seconds for Redis.
          startupProbe:
            httpGet: {path: /readyz, port: memsieve-status}
            periodSeconds: 1
            timeoutSeconds: 7
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: memsieve-status}
            periodSeconds: 5
            timeoutSeconds: 7
          livenessProbe:
            httpGet: {path: /healthz, port: memsieve-status}
            periodSeconds: 10
            timeoutSeconds: 7
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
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
            # A whole folder: with a subPath, the file would never change.
            - {name: memsieve-policy, mountPath: /etc/memsieve-policy, readOnly: true}
            - {name: memsieve-data, mountPath: /var/lib/memsieve}
            - {name: memsieve-tmp, mountPath: /tmp}
      volumes:
        - name: memsieve-config
          configMap: {name: memsieve}
        - name: memsieve-policy
          configMap: {name: memsieve-policy}
        - name: memsieve-data
          emptyDir: {}
        - name: memsieve-tmp
          emptyDir: {}
