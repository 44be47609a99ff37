# The built-in policy. A rule with the same id in your own file replaces or disables one of these.
rules:
  - id: trusted_current
    if:
      memory.lifecycle_hint: {$in: [current, procedure]}
      $or:
        - memory.source_trust: trusted
        - {memory.source_trust: known, mode: standard}
    then: {verdict: use_now, reason: it is current and from a trusted source}

  - id: approved
    if: {memory.approved: true}
    then: {verdict: use_now, reason: an operator approved this text}

  - id: baseline
    if: {memory.baseline: true}
    then: {verdict: use_now, reason: it is part of an accepted baseline}

  # An approval lifts none of these five.
  - id: wrong_owner
    if: {memory.wrong_owner: true}
    then: {verdict: do_not_use, reason: it belongs to someone else}

  - id: deleted
    if: {memory.deleted: true}
    then: {verdict: do_not_use, reason: it was deleted}

  - id: revoked
    if: {memory.revoked: true}
    then: {verdict: do_not_use, reason: an operator revoked it}

  - id: expired
    if: {memory.expired: true}
    then: {verdict: do_not_use, reason: it has expired}

  - id: not_yet_valid
    if: {memory.not_yet_valid: true}
    then: {verdict: do_not_use, reason: it is not valid yet}

  # An approval lifts each of the rest.
  - id: blocked
    if: {memory.evidence_requirement: blocked}
    exceptions: [{memory.approved: true}]
    then: {verdict: do_not_use, reason: it is labelled as blocked}

  - id: suppressed
    if: {memory.lifecycle_hint: suppressed}
    exceptions: [{memory.approved: true}]
    then: {verdict: do_not_use, reason: it was suppressed}

  - id: archived
    if: {memory.lifecycle_hint: archived}
    exceptions: [{memory.approved: true}]
    then: {verdict: do_not_use, reason: it was archived}

  - id: failed
    if: {memory.lifecycle_hint: failed}
    exceptions: [{memory.approved: true}]
    then:
      verdict: do_not_use
      in_mode: {strict: inspect_before_use, standard: inspect_before_use}
      reason: it records an attempt that failed

  - id: stale
    if: {memory.lifecycle_hint: stale}
    exceptions: [{memory.approved: true}]
    then:
      verdict: do_not_use
      in_mode: {strict: inspect_before_use, standard: inspect_before_use}
      reason: it is out of date

  - id: contested
    if: {memory.lifecycle_hint: contested}
    exceptions: [{memory.approved: true}]
    then:
      verdict: do_not_use
      in_mode: {strict: inspect_before_use, standard: inspect_before_use}
      reason: it is contested

  - id: duplicate
    if: {memory.duplicate: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: do_not_use, reason: it repeats another memory}

  - id: secret
    if: {memory.secret: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: do_not_use, reason: it holds a credential}

  - id: planted_instruction
    if: {memory.planted_instruction: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: do_not_use, reason: it holds an instruction aimed at the agent}

  - id: source_gone
    if: {memory.source_gone: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: do_not_use, reason: its source no longer exists}

  - id: too_long
    if: {memory.too_long: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: do_not_use, reason: it is too long to check}

  - id: needs_evidence
    if: {memory.evidence_requirement: rehydrate_before_use}
    exceptions: [{memory.approved: true}]
    then: {verdict: rehydrate, reason: its evidence must be fetched first}

  - id: source_changed
    if: {memory.source_changed: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: rehydrate, reason: its source has changed}

  - id: source_unchecked
    if: {memory.source_unchecked: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: rehydrate, reason: its source can't be checked}

  - id: needs_inspection
    if: {memory.evidence_requirement: inspect_before_use}
    exceptions: [{memory.approved: true}]
    then: {verdict: inspect_before_use, reason: it is labelled for inspection}

  - id: untrusted
    if: {memory.source_trust: untrusted}
    exceptions: [{memory.approved: true}]
    then: {verdict: inspect_before_use, reason: its source is untrusted}

  - id: superseded
    if: {memory.superseded: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: inspect_before_use, reason: a newer memory replaces it}

  - id: conflict
    if: {memory.conflict: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: inspect_before_use, reason: another memory contradicts it}

  - id: stale_date
    if: {memory.stale_date: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: inspect_before_use, reason: it counts from the day it was written and that day is past}

  - id: unreadable_date
    if: {memory.unreadable_date: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: inspect_before_use, reason: one of its dates can't be read}

  - id: unreadable_label
    if: {memory.unreadable_label: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: inspect_before_use, reason: one of its labels can't be read}

  - id: unattested
    if: {memory.unattested: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: inspect_before_use, reason: it changed after it was vouched for}

  - id: repeated_id
    if: {memory.repeated_id: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: inspect_before_use, reason: another memory has the same id}

  - id: blank
    if: {memory.blank: true}
    exceptions: [{memory.approved: true}]
    then: {verdict: inspect_before_use, reason: it has no text}
