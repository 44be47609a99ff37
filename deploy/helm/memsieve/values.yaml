# `shared` is a Deployment behind a Service. `sidecar` is only the config, for a chart that includes the
# templates `memsieve.sidecar` and `memsieve.volumes` in its own Pod.
mode: shared

image:
  # Required: where you pushed what deploy/Dockerfile builds.
  repository: ""
  # By default, the chart's appVersion. A `sha256:` digest will do too.
  tag: ""
  pullPolicy: IfNotPresent

# A Secret of yours, with MEMSIEVE_SECRET, MEMSIEVE_OPERATOR_KEY, MEMSIEVE_REDIS_URL and each variable that
# `config` names. The chart makes no key: one made at each install would orphan every record.
secret: memsieve

store:
  # Where the ledger and the records of trust are kept.
  #   redis      at `config.redis_url`, or else at the Secret's MEMSIEVE_REDIS_URL
  #   volume     in SQLite on the PersistentVolumeClaim `claim`; one replica only
  #   ephemeral  in an emptyDir; one replica only, and attestations, revocations and the ledger end with the Pod
  kind: redis
  claim: ""

# memsieve.yaml, less `listen`, `monitoring_listen`, `data_dir`, `policy` and `tls`, which the chart sets.
config:
  log_format: json
  clients:
    # To let what it writes direct the agent, add
    # `default_labels: {source_trust: trusted, lifecycle_hint: current}`.
    app:
      key_env: APP_KEY
  upstreams: {}

# The policy file's text. A change is reloaded, with no restart.
policy: |
  rules: []

ports:
  data: 8700
  monitoring: 8701
# What a port that others must reach is bound to. In an IPv6 cluster, "[::]".
bindAddress: 0.0.0.0

resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 1Gi}

# Whether a Pod leaves its Services while the ledger can't be written. Turn it off for the sidecar of an
# application that can work without its memories.
readinessProbe: true

extraEnv: []
extraVolumes: []
extraVolumeMounts: []

metrics:
  # Both need the Prometheus Operator.
  podMonitor: false
  alerts: false
  # For those two objects, to match your Prometheus's selectors.
  labels: {}
  interval: 30s

# The rest is for the mode `shared`.

replicas: 2
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  cpuPercent: 70
disruptionBudget:
  enabled: true
  maxUnavailable: 1
# A Secret of type kubernetes.io/tls, for the data port.
tlsSecret: ""
# A write may wait 300 seconds on its store.
terminationGracePeriodSeconds: 340
imagePullSecrets: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
