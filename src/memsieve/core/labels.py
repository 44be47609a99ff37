"""Reading labels, and combining them so that the more cautious one wins."""

from functools import lru_cache
from typing import Any, TypeVar, get_args

from msgspec.structs import replace

from memsieve.core.model import NO_LABELS, Evidence, Labels, Lifecycle, Trust

Label = TypeVar("Label", bound=str)

# Each type lists its values from the mildest to the most cautious.
TRUST_RANK: dict[Trust, int] = {value: rank for rank, value in enumerate(get_args(Trust))}
_LIFECYCLE_RANK: dict[Lifecycle, int] = {value: rank for rank, value in enumerate(get_args(Lifecycle))}
_EVIDENCE_RANK: dict[Evidence, int] = {value: rank for rank, value in enumerate(get_args(Evidence))}

LABEL_NAMES = ("source_trust", "lifecycle_hint", "evidence_requirement", "scope")
TOOL_ROLES = ("tool", "function")
UNTRUSTED = Labels(source_trust="untrusted")
SUPERSEDED = Labels(superseded=True)
UNKNOWN = Labels(source_trust="unknown", lifecycle_hint="unknown")
_UNREADABLE = Labels(unreadable=True)
_LONGEST_SCOPE = 128

_VOCABULARY: dict[str, dict[str, Labels]] = {
    "source_trust": {value: Labels(source_trust=value) for value in TRUST_RANK},
    "evidence_requirement": {value: Labels(evidence_requirement=value) for value in _EVIDENCE_RANK},
    "lifecycle_hint": {
        **{value: Labels(lifecycle_hint=value) for value in _LIFECYCLE_RANK},
        # The words of stores that keep a lifecycle of their own.
        "active": Labels(lifecycle_hint="current"),
        **dict.fromkeys(("superseded", "replaced", "merged"), SUPERSEDED),
    },
}


def read_label(name: str, value: Any) -> Labels:
    """One of `LABEL_NAMES`, as somebody typed it."""
    if value is None:
        return NO_LABELS
    if not isinstance(value, str):
        return _UNREADABLE
    word = value.strip()
    if not word:
        return NO_LABELS
    if name == "scope":
        return Labels(scope=word.lower()) if len(word) <= _LONGEST_SCOPE else _UNREADABLE
    return _VOCABULARY[name].get(word.lower().replace("-", "_").replace(" ", "_"), _UNREADABLE)


@lru_cache(maxsize=4096)
def lower(first: Labels, second: Labels) -> Labels:
    """The more cautious of each label. Where only one of the two speaks, its word stands."""
    return Labels(
        _more_cautious(first.source_trust, second.source_trust, TRUST_RANK),
        _more_cautious(first.lifecycle_hint, second.lifecycle_hint, _LIFECYCLE_RANK),
        _more_cautious(first.evidence_requirement, second.evidence_requirement, _EVIDENCE_RANK),
        "private" if second.scope == "private" else first.scope or second.scope,
        first.superseded or second.superseded,
        first.unreadable or second.unreadable,
    )


@lru_cache(maxsize=4096)
def complete(labels: Labels, defaults: Labels) -> Labels:
    """Fill in what `labels` leaves unsaid."""
    return Labels(
        labels.source_trust or defaults.source_trust,
        labels.lifecycle_hint or defaults.lifecycle_hint,
        labels.evidence_requirement or defaults.evidence_requirement,
        labels.scope or defaults.scope,
        labels.superseded or defaults.superseded,
        labels.unreadable or defaults.unreadable,
    )


@lru_cache(maxsize=4096)
def cap(labels: Labels, max_trust: Trust) -> Labels:
    """Hold a speaker to a ceiling. Under `untrusted`, saying nothing is no way out."""
    if labels.source_trust is None and max_trust != "untrusted":
        return labels
    return lower(labels, Labels(source_trust=max_trust))


@lru_cache(maxsize=4096)
def restrictions(labels: Labels) -> Labels:
    """Only what speaks against a memory."""
    lifecycle, evidence = labels.lifecycle_hint, labels.evidence_requirement
    is_bad = lifecycle is not None and _LIFECYCLE_RANK[lifecycle] > _LIFECYCLE_RANK["unknown"]
    return replace(
        labels,
        source_trust="untrusted" if labels.source_trust == "untrusted" else None,
        lifecycle_hint=lifecycle if is_bad else None,
        evidence_requirement=None if evidence == "none" else evidence,
    )


def defaults_for(role: str | None, defaults: Labels) -> Labels:
    """Tool output is trusted only if someone says so of it in particular."""
    return cap(defaults, "known") if role in TOOL_ROLES else defaults


def _more_cautious(first: Label | None, second: Label | None, rank: dict[Label, int]) -> Label | None:
    if first is None or second is None:
        return first or second
    return first if rank[first] >= rank[second] else second
