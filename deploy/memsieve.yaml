# A production config, for memsieve.service. Every setting is in docs/configuration.md.

listen: 0.0.0.0:8700
tls: {cert_file: tls.crt, key_file: tls.key}
data_dir: /var/lib/memsieve
redis_url: redis://127.0.0.1:6379/0
# One for each core.
workers: 4

clients:
  assistant:
    key_env: APP_KEY
    max_trust: trusted
    default_labels: {source_trust: trusted, lifecycle_hint: current}
  # What it fetches from the web can never direct an agent.
  crawler:
    key_env: CRAWLER_KEY
    max_trust: untrusted
    permissions: [write]
  backup:
    key_env: BACKUP_KEY
    permissions: [unfiltered]

upstreams:
  memories:
    kind: mem0
    url: https://api.mem0.ai
    api_key_env: MEM0_API_KEY
    confirm_bulk_delete: true
