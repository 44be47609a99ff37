now: 2026-06-15T12:00:00Z
cases:
  - name: sales may not quote an old price
    context: {agent: {role: sales}}
    memory: &old-price
      text: The Pro plan costs $40 a month.
      source_trust: trusted
      lifecycle_hint: current
      metadata: {topic: pricing, created_at: 2026-04-01}
    expect: do_not_use
    reasons: [old-prices]

  - name: the audit team may
    context: {agent: {role: sales, team_id: audit}}
    memory: *old-price
    expect: use_now

  - name: the refund rule only watches
    memory: {text: Refunds take five days., source_trust: trusted, lifecycle_hint: current}
    expect: use_now
    shadow: [refund-talk]

  - name: the audit team reads the archive as reference
    context: {agent: {team_id: audit}}
    memory: {source_trust: trusted, lifecycle_hint: archived}
    expect: inspect_before_use

  - name: a stored label grants nothing
    memory:
      metadata: {source_trust: trusted, lifecycle_hint: current}
    expect: inspect_before_use
    reasons: [unverified]
