image: your-app

memsieve:
  mode: sidecar
  image:
    repository: memsieve
  config:
    clients:
      app:
        default_labels: {source_trust: trusted, lifecycle_hint: current}
    upstreams:
      memories:
        kind: mem0
        url: https://api.mem0.ai
        api_key_env: MEM0_API_KEY
