# Point the application's DSN at this upstream's `listen`, and change nothing else.
# Without `clients`, it logs in with its own user and password.
upstreams:
  documents:
    kind: pgvector
    url: {url}
    listen: 127.0.0.1:8732
    # The password of the user in `url`. `clients`, `scan`, `baseline` and `doctor` need it.
    #api_key_env: DATABASE_PASSWORD
    # `shadow` changes no result, and records what would have been withheld.
    enforcement: enforce
    # Views and functions that may be used unjudged.
    #allow: [public.monthly_report]
{sections}
