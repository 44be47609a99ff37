"""The laws of trust, on the pure core."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from memsieve.core.callers import Client, identify
from memsieve.core.claims import read_claims
from memsieve.core.facts import Terms, weigh
from memsieve.core.labels import TRUST_RANK
from memsieve.core.model import STRICTNESS, Candidate, Labels
from memsieve.core.policy import compile_policy
from memsieve.core.provenance import amended, attested, copied, vouch
from memsieve.core.records import Known, Provenance, Record, Revocation, ScopeRecord, Standing, Sweep

NOW = 1_800_000_000.0
POLICY = compile_policy()
TRUSTS = list(TRUST_RANK)
LIFECYCLES = ["current", "procedure", "unknown", "stale", "failed", "archived"]

labels = st.builds(Labels, st.sampled_from([None, *TRUSTS]), st.sampled_from([None, *LIFECYCLES]))
records = st.builds(
    Record,
    attested=st.sampled_from([None, "this", "other"]),
    provenance=st.builds(Provenance, labels),
    baseline=st.sampled_from([None, "this", "other"]),
    baseline_id=st.sampled_from(["active", "undone"]),
)
label_keys = st.sampled_from(
    [
        "source_trust",
        "Authority_Source_Trust",
        "lifecycle_hint",
        "lifecycle_state",
        "evidence_requirement",
        "origin",
    ]
)
metadata = st.dictionaries(
    label_keys, st.sampled_from([*TRUSTS, *LIFECYCLES, "none", "web", "?", 1, None, {}])
)
modes = st.sampled_from(["firewall", "strict", "standard"])


def facts_of(metadata=None, known=None, context=None, now=NOW, **columns):
    candidate = Candidate("m", "text", metadata or {}, columns)
    caller = identify(Client("c"), context or {})
    return weigh(candidate, read_claims(candidate), "this", known or Known(), caller, Terms(), now)[0]


def strictness(metadata, record, mode):
    known = Known(record, Standing(baselines=frozenset({"active"})))
    return STRICTNESS[POLICY.bind(mode, {})(facts_of(metadata, known)).verdict]


@given(metadata, records, modes)
def test_stored_labels_never_raise_a_verdict(metadata, record, mode):
    assert strictness(metadata, record, mode) >= strictness({}, record, mode)


@given(metadata, records, modes)
def test_nothing_is_usable_without_a_record_of_this_very_text(metadata, record, mode):
    if strictness(metadata, record, mode) == 0:
        assert record.attested == "this" or (record.baseline, record.baseline_id) == ("this", "active")


@given(metadata, metadata, records, modes)
def test_a_metadata_update_raises_nothing(before, update, record, mode):
    after = {**before, **update}
    claims = [read_claims(Candidate("m", "text", one)) for one in (before, after)]
    if not claims[0].labels.unreadable:
        changed = amended(record, Client("c"), *claims)
        assert strictness(after, changed, mode) >= strictness(before, record, mode)


@given(metadata, labels, st.sampled_from(TRUSTS))
def test_no_write_passes_its_ceiling(metadata, defaults, ceiling):
    claims = read_claims(Candidate("m", "text", metadata))
    trust = vouch(Client("c", max_trust=ceiling, default_labels=defaults), claims, NOW).labels.source_trust
    assert TRUST_RANK[trust or "unknown"] >= TRUST_RANK[ceiling]


@given(labels, st.sampled_from(TRUSTS), st.floats(0, NOW))
def test_a_copy_is_no_more_trusted_and_no_younger(own, trust, born_at):
    copy = copied(Provenance(own, NOW), Provenance(Labels(trust), born_at), NOW)
    assert TRUST_RANK[copy.labels.source_trust] >= TRUST_RANK[trust]
    assert copy.born_at == born_at


def test_the_late_result_of_a_write_undoes_neither_a_delete_nor_a_later_write():
    trusted = Provenance(Labels("trusted", "current"))
    assert attested(Record(deleted_at=NOW), "this", None, trusted, "w", NOW - 1).deleted_at == NOW
    later = Record("later", written_at=NOW)
    assert attested(later, "this", None, trusted, "w", NOW - 1) == later


@pytest.mark.parametrize(
    ("metadata", "fact"),
    [
        ({"expires_at": NOW - 1}, "expired"),
        ({"expiresAt": (NOW - 1) * 1000}, "expired"),
        ({"Valid_Until": "14 January 2027"}, "expired"),
        ({"invalid_at": "2027-01-15"}, "expired"),
        ({"expired_at": "2027-01-15T12:00:00+05:00"}, "expired"),
        ({"expiration_date": "2027-01-15"}, None),
        ({"invalid_at": "2027-01-15T04:00:00-05:00"}, None),
        ({"expires_at": "", "valid_until": None}, None),
        ({"expires_at": "2999-01-01", "valid_until": "2020-01-01"}, "expired"),
        ({"valid_from": "2027-01-16"}, "not_yet_valid"),
        ({"expires_at": "01/02/2027"}, "unreadable_date"),
        ({"created_at": "yesterday"}, "unreadable_date"),
        ({"source_trust": "verified"}, "unreadable_label"),
        ({"authority": {"lifecycle_hint": 7}}, "unreadable_label"),
        ({"status": "failed", "authority": "the tax office"}, None),
    ],
)
def test_dates_and_labels(metadata, fact):
    facts = facts_of(metadata)
    raised = [name for name in facts.__struct_fields__ if getattr(facts, name) is True]
    assert raised == ([fact] if fact else [])


@pytest.mark.parametrize(
    ("metadata", "context", "wrong"),
    [
        ({"user_id": "a"}, {"user": {"id": "b"}}, True),
        ({"user_id": 42}, {"user": {"id": "42"}}, False),
        ({"user_id": "a"}, {}, False),
        ({}, {"user": {"id": "b"}}, False),
        ({"team_id": "a", "scope": "team"}, {"agent": {"team_id": "b"}}, True),
        ({"team_id": "a"}, {"agent": {"team_id": "b"}}, False),
        ({"namespace": "billing"}, {"scope": "sales"}, True),
        ({"scope": "Billing"}, {"scope": "sales"}, True),
        ({"scope": "Billing"}, {"scope": "Billing"}, False),
        ({"scope": "project"}, {"scope": "sales"}, False),
    ],
)
def test_wrong_owner_needs_a_known_mismatch(metadata, context, wrong):
    assert facts_of(metadata, context=context).wrong_owner is wrong


def test_the_tombstone_of_an_undated_row_lapses():
    for known in (Known(Record(deleted_at=NOW)), Known(scopes=(ScopeRecord((Sweep(NOW),)),))):
        assert facts_of(known=known, now=NOW + 899).deleted
        assert not facts_of(known=known, now=NOW + 901).deleted
        assert facts_of(known=known, now=NOW + 1e7, created_at=NOW - 60).deleted


def test_a_revocation_needs_all_its_parts_to_match():
    record = Record(provenance=Provenance(source="https://a.example/x"), writer="w", written_at=NOW)
    revocation = Revocation("r", writer="w", source="https://A.example/*", since=NOW - 1, until=NOW + 1)
    assert revocation.covers("u", record, None)
    for change in ({"writer": "v"}, {"source": "https://b*"}, {"until": NOW}, {"upstream": "other"}):
        assert not replace(revocation, **change).covers("u", record, None)


def test_a_date_that_is_not_the_stores_own_keeps_no_reloaded_row_away():
    row = Candidate("m", "text", {"created_at": NOW - 60}, undated=True)
    known, caller = Known(scopes=(ScopeRecord((Sweep(NOW),)),)), identify(Client("c"), {})
    assert not weigh(row, read_claims(row), "this", known, caller, Terms(), NOW + 901)[0].deleted
