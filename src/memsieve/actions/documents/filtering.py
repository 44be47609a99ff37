"""Judging documents by the rules for a store's own response: markers, pointers and placeholders."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from memsieve.actions.documents.model import DEFAULT_COLLECTION, Collection, Document, text_id
from memsieve.actions.govern.request import Authority, PromptRequest, context_of, labels_of
from memsieve.actions.registry import Call
from memsieve.core.callers import identify, narrow
from memsieve.core.claims import read_claims
from memsieve.core.errors import CallerError
from memsieve.core.facts import is_foreign
from memsieve.core.labels import defaults_for
from memsieve.core.markers import shown_text, verdict_keys, without_copies
from memsieve.core.model import NO_LABELS, Candidate, Judgement, Kind
from memsieve.core.prompts import BUDGETS
from memsieve.firewall import Inquiry
from memsieve.upstreams.filters import implied_names


class Filter(PromptRequest, kw_only=True):
    documents: Annotated[list[Document], Meta(description="In the store's order.")]
    query_text: str = ""
    form: Annotated[
        Literal["search", "listing", "prompt"],
        Meta(description="A search drops what is withheld, and a listing keeps a placeholder."),
    ] = "search"
    want: Annotated[int, Meta(ge=1, description="The most documents to deliver.")] | None = None
    can_refill: Annotated[
        bool, Meta(description="If fewer than `want` can be delivered, deliver none and answer `refill`.")
    ] = False
    store_filter: Annotated[
        dict[str, Any] | None, Meta(description="The search's filter, which narrows the permitted owners.")
    ] = None
    upstream: Annotated[str | None, Meta(description="The upstream whose records and settings apply.")] = None
    collection: Collection | None = None
    kind: Kind = "document"
    authority: Annotated[Authority | None, Meta(description="The caller's word for them all.")] = None
    deliver_inspect: Literal["marked", "never"] = "marked"
    require_identity: Annotated[
        bool, Meta(description="Refuse if a document has an owner, and it isn't known who is asking.")
    ] = False


class Shown(Struct, omit_defaults=True, gc=False):
    position: Annotated[int, Meta(description="In the request's `documents`.")]
    text: Annotated[str | None, Meta(description="Stands in place of its text.")] = None
    kept_keys: Annotated[list[str] | None, Meta(description="The only metadata that may stay.")] = None
    marks: Annotated[dict[str, str] | None, Meta(description="To add to its metadata.")] = None


class Filtered(Struct, omit_defaults=True, gc=False):
    documents: list[Shown]
    trace_id: str | None = None
    prompt_text: Annotated[str | None, Meta(description="In place of `documents`, for a prompt.")] = None
    refill: Annotated[bool, Meta(description="Nothing was recorded: ask again with more.")] = False


async def filter_documents(call: Call, request: Filter) -> Filtered:
    pipeline, inquiry = call.runtime.firewall, _inquiry(call, request)
    candidates = _candidates(call, request)
    if request.require_identity:
        _require_identity(inquiry, candidates)
    judgements = await pipeline.judge(inquiry, candidates, request.want)
    if request.can_refill and sum(one.delivered != "none" for one in judgements) < (request.want or 0):
        return Filtered([], refill=True)
    release = await pipeline.release(inquiry, judgements)
    if inquiry.prompt_only:
        return Filtered([], release.trace_id, release.prompt_text)
    shown = [_show(position, one) for position, one in enumerate(judgements) if one.delivered != "none"]
    return Filtered(shown, release.trace_id)


def _inquiry(call: Call, request: Filter) -> Inquiry:
    terms = call.runtime.terms(request.upstream, call.client.tenant)
    if request.mode is not None:
        terms = replace(terms, mode=request.mode)
    if request.deliver_inspect == "never":
        terms = replace(terms, delivers_inspect=False)
    owner = (terms.fields.owner or "user_id").removeprefix("metadata.")
    caller = identify(call.client, context_of(request), implied_names(request.store_filter, owner))
    caller.agents = narrow(caller.agents, implied_names(request.store_filter, "agent_id"))
    return Inquiry(
        caller,
        terms,
        call.runtime.policy,
        "filter",
        request.query_text,
        search=request.form != "listing",
        prompt_only=request.form == "prompt",
        style=request.context_mode,
        budget=BUDGETS[request.budget_profile],
    )


def _candidates(call: Call, request: Filter) -> list[Candidate]:
    collection = request.collection or ("" if request.upstream else DEFAULT_COLLECTION)
    vouched = labels_of(request.authority, None)
    candidates = [
        Candidate(one.id or "", one.text, one.metadata, kind=request.kind, collection=collection)
        for one in request.documents
    ]
    for candidate in candidates:
        if not candidate.id:
            candidate.id = text_id(candidate, call.runtime.keys.digest)
        if vouched is not NO_LABELS:
            candidate.vouched = defaults_for(read_claims(candidate).role, vouched)
    return candidates


def _require_identity(inquiry: Inquiry, candidates: list[Candidate]) -> None:
    caller, terms = inquiry.caller, inquiry.terms
    if caller.users is not None:
        return
    nobody = frozenset[str]()
    stranger = replace(caller, users=nobody, agents=caller.agents or nobody, teams=caller.teams or nobody)
    for candidate in candidates:
        claims = read_claims(candidate, terms.fields)
        held = claims.user_id, claims, claims.labels.scope
        if is_foreign(*held, stranger, terms) and not is_foreign(*held, caller, terms):
            raise CallerError(
                "a document has an owner, and it isn't known who is asking. In LangChain, give `user_id` "
                "(or `agent_id`, `team_id`) in the config's `metadata`, which outer retrievers hand on; "
                "or set `any_owner=True` to read everyone's",
                code="identity_required",
            )


def _show(position: int, judgement: Judgement) -> Shown:
    if judgement.delivered == "full":
        return Shown(position)
    candidate, kept, text = judgement.candidate, None, shown_text(judgement)
    if judgement.delivered == "marked" and candidate.text.startswith(text.removesuffix(candidate.text)):
        # It has been through a governed retriever already.
        text = candidate.text
    elif judgement.delivered == "pointer":
        kept = list(without_copies(candidate.metadata, candidate.text))
    elif judgement.delivered == "placeholder":
        kept = [key for key in ("user_id", "agent_id") if key in candidate.metadata]
    return Shown(position, text, kept, verdict_keys(judgement))
