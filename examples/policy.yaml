# Check it:  memsieve policy check examples/policy.yaml
# Test it:   memsieve policy test examples/policy-tests.yaml --policy examples/policy.yaml
rules:
  - id: old-prices
    if:
      memory.metadata.topic: pricing
      memory.age_days: {$gt: 30}
      agent.role: {$in: [sales, support]}
    exceptions: [{agent.team_id: audit}]
    then: {verdict: do_not_use, reason: prices change monthly}

  # Recorded on the ledger, and changes no verdict.
  - id: refund-talk
    state: shadow
    if: {memory.text: {$regex: '(?i)\brefunds?\b'}}
    then: {verdict: inspect_before_use, reason: refund terms must be checked}

  # A built-in rule, changed in part: the audit team may read the archive.
  - id: archived
    exceptions: [{agent.team_id: audit}]
