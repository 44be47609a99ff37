"""What `govern` is asked, and the candidates and the context in it."""

import json
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from memsieve.actions.registry import Input
from memsieve.actions.requests import decode_request
from memsieve.config.settings import Limits
from memsieve.core.callers import name_of
from memsieve.core.claims import read_claims
from memsieve.core.errors import CallerError, Issue, LimitError
from memsieve.core.labels import complete, defaults_for, lower, read_label
from memsieve.core.model import NO_LABELS, Candidate, Kind, Labels, Mode
from memsieve.core.pointers import MOST_POINTERS
from memsieve.core.records import SCOPE_COLUMNS
from memsieve.upstreams.mem0.rows import candidate_of
from memsieve.upstreams.routes import ShapeError

Id = Annotated[str, Meta(min_length=1, max_length=512)]
Word = Annotated[str, Meta(max_length=512)]


class Authority(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """The caller's word for a candidate. A value that isn't understood makes it inspect-first."""

    source_trust: Annotated[Word | None, Meta(description="trusted, known, unknown or untrusted.")] = None
    scope: Word | None = None
    evidence_requirement: Annotated[
        Word | None, Meta(description="none, inspect_before_use, rehydrate_before_use or blocked.")
    ] = None
    lifecycle_hint: Word | None = None


class Offered(Struct, forbid_unknown_fields=True, gc=False):
    external_memory_id: Id
    text: str | None
    source_backend: Word = ""
    metadata: Annotated[
        dict[str, Any] | None, Meta(description="As found in the store: labels here only lower a verdict.")
    ] = None
    lifecycle_hint: Annotated[
        Word | None,
        Meta(description="current, procedure, failed, stale, contested, suppressed, archived or unknown."),
    ] = None
    authority: Authority | None = None
    evidence_refs: tuple[str, ...] | None = None
    kind: Kind | None = None


class PromptRequest(Input, kw_only=True):
    """What every request for a governed prompt takes."""

    mode: Annotated[Mode | None, Meta(description="By default the upstream's, or else firewall.")] = None
    context_mode: Annotated[Literal["compact_agent", "standard"], Meta(description="The prompt's style.")] = (
        "compact_agent"
    )
    budget_profile: Annotated[
        Literal["compact", "balanced", "high_recall"],
        Meta(description="The prompt's limit: 6,000, 12,000 or 24,000 characters."),
    ] = "balanced"
    include_records: Annotated[bool, Meta(description="Add `memory_admission_records`.")] = False
    context: Annotated[dict[str, Any] | None, Meta(description="What rules see beside the memory.")] = None
    scope: Annotated[Id | None, Meta(description="A namespace within the tenant.")] = None
    run_id: Id | None = None
    agent_id: Id | None = None
    team_id: Id | None = None
    role: Id | None = None


class GovernRequest(PromptRequest, kw_only=True):
    query_text: Annotated[str, Meta(description="What the agent searched for.")]
    candidates: list[Offered] | None = None
    mem0_results: Annotated[
        list[dict[str, Any]] | dict[str, Any] | None,
        Meta(description="Mem0's search output as it is, in place of `candidates`."),
    ] = None
    default_authority: Annotated[Authority | None, Meta(description="Fills in what candidates omit.")] = None
    upstream: Annotated[str | None, Meta(description="The upstream whose records and settings apply.")] = None
    resolve_evidence: Annotated[
        bool, Meta(description="Fetch and govern the evidence of each `rehydrate` candidate too.")
    ] = False


class RehydrateRequest(PromptRequest, kw_only=True):
    refs: Annotated[
        list[Id], Meta(min_length=1, max_length=MOST_POINTERS, description="Pointers to evidence.")
    ]


_REQUEST = msgspec.json.Decoder(GovernRequest)


def read_file(data: bytes, limits: Limits) -> GovernRequest:
    """A govern request, or what a Mem0 search returned."""
    try:
        value = json.loads(data)
        if isinstance(value, list) or (isinstance(value, dict) and "results" in value):
            value = {"query_text": "", "mem0_results": value}
        return decode_request(json.dumps(value, allow_nan=False).encode(), _REQUEST, limits.nesting)
    except RecursionError:
        raise LimitError(f"the JSON is nested more than {limits.nesting} deep (`limits.nesting`)") from None
    except ValueError as error:
        raise CallerError(f"the file is not valid JSON: {error}", code="invalid_json") from None


def context_of(request: PromptRequest) -> dict[str, Any]:
    context = dict(request.context or {})
    for group in ("user", "agent", "run"):
        # Taken for "no user", this would switch the owner check off.
        if not isinstance(context.get(group), dict | None):
            raise _mistake(f"context.{group}", 'must be an object, such as {"id": "..."}')
    for name, group, key in (
        ("run_id", "run", "id"),
        ("agent_id", "agent", "id"),
        ("team_id", "agent", "team_id"),
        ("role", "agent", "role"),
    ):
        if (value := getattr(request, name)) is not None:
            values = context.get(group) or {}
            if name_of(values.get(key)) not in (None, name_of(value)):
                raise _mistake(name, f"differs from `context.{group}.{key}`")
            context[group] = {**values, key: value}
    if request.scope is not None:
        if name_of(context.get("scope")) not in (None, name_of(request.scope)):
            raise _mistake("scope", "differs from `context.scope`")
        context["scope"] = request.scope
    return context


def candidates_of(request: GovernRequest, kind: Kind, limits: Limits) -> list[Candidate]:
    if (request.candidates is None) == (request.mem0_results is None):
        raise _mistake("candidates", "or `mem0_results` must be given, and not both")
    if request.candidates is not None:
        candidates = [_candidate(offered, kind) for offered in request.candidates]
    else:
        candidates = _mem0_candidates(request.mem0_results, kind)
    defaults = labels_of(request.default_authority, None)
    for position, candidate in enumerate(candidates):
        if len(candidate.text) > limits.text_chars:
            raise LimitError(
                f"the text of candidate {position} is longer than the {limits.text_chars:,} characters "
                "of `limits.text_chars`"
            )
        if defaults is not NO_LABELS:
            candidate.vouched = complete(
                candidate.vouched, defaults_for(read_claims(candidate).role, defaults)
            )
    return candidates


def _candidate(offered: Offered, kind: Kind) -> Candidate:
    return Candidate(
        offered.external_memory_id,
        offered.text or "",
        offered.metadata or {},
        {key: offered.metadata[key] for key in SCOPE_COLUMNS if key in offered.metadata}
        if offered.metadata
        else {},
        kind=offered.kind or kind,
        backend=offered.source_backend,
        vouched=labels_of(offered.authority, offered.lifecycle_hint),
        evidence_refs=offered.evidence_refs or (),
    )


def _mem0_candidates(results: Any, kind: Kind) -> list[Candidate]:
    rows = results.get("results") if isinstance(results, dict) else results
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise _mistake("mem0_results", "must be a list of memories, or an object with one in `results`")
    candidates = []
    for position, row in enumerate(rows):
        try:
            candidates.append(candidate_of(row, kind))
        except ShapeError as error:
            raise _mistake(f"mem0_results[{position}]", f"is not a Mem0 memory: {error}") from None
    return candidates


@lru_cache(maxsize=256)
def labels_of(authority: Authority | None, lifecycle_hint: str | None) -> Labels:
    labels = read_label("lifecycle_hint", lifecycle_hint)
    if authority is not None:
        for name in authority.__struct_fields__:
            labels = lower(labels, read_label(name, getattr(authority, name)))
    return labels


def _mistake(path: str, message: str) -> CallerError:
    return CallerError(f"`{path}` {message}", issues=[Issue(path, message)])
