# memsieve's settings. This file works as it is: run `memsieve doctor`, then `memsieve serve`.
# Paths are relative to this file. Keys stay in environment variables, and never stand here.

# Any address beyond loopback needs `clients`.
listen: 127.0.0.1:8700

# Holds memsieve's own keys, and the embedded store. Back it up, and keep it out of version control.
data_dir: .memsieve

# With Redis, the ledger and the prompts go to streams, and replicas can share them.
#redis_url: redis://127.0.0.1:6379/0

# Your rules, on top of the built-in ones. Try them with `memsieve policy check`.
#policy: policy.yaml

workers: 1

# The stores to govern. Point the SDK at http://127.0.0.1:8700/proxy/NAME in place of `url`.
upstreams:
  memories:
    # Or `zep` with https://api.getzep.com, or `pinecone` with https://api.pinecone.io
    kind: mem0
    # For a self-hosted Mem0, something like http://127.0.0.1:8888
    url: https://api.mem0.ai
    # The store's key. Without it and without `clients`, the caller's own key is forwarded.
    #api_key_env: MEM0_API_KEY
    # `shadow` changes no response, and records what would have been withheld.
    enforcement: enforce
    # What becomes of a memory that needs inspection: `marked` or `never` delivered.
    deliver_inspect: marked

# Give each application a key of its own, which it passes to its SDK in place of the store's.
# It then can't go around memsieve, and what it writes carries its labels.
#clients:
#  app:
#    key_env: APP_KEY
#    max_trust: trusted
#    default_labels: {source_trust: trusted, lifecycle_hint: current}
