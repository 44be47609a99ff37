listen: 0.0.0.0:8700
redis_url: redis://redis:6379/0
policy: policy.yaml
log_format: json

clients:
  app:
    key_env: APP_KEY
    max_trust: trusted
    default_labels: {source_trust: trusted, lifecycle_hint: current}

upstreams:
  documents:
    kind: pgvector
    url: postgresql://app@postgres:5432/app
    api_key_env: POSTGRES_PASSWORD
    listen: 0.0.0.0:8732
    tables:
      public.memories: {id: id, text: content, metadata: metadata}
