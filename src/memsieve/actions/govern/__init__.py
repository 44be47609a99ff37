"""Judge candidates that the caller has retrieved itself."""

from msgspec.structs import replace
from rich import box
from rich.console import Group, RenderableType
from rich.table import Table

from memsieve.actions.display import plain
from memsieve.actions.govern.evidence import resolve
from memsieve.actions.govern.request import (
    GovernRequest,
    PromptRequest,
    RehydrateRequest,
    candidates_of,
    context_of,
    read_file,
)
from memsieve.actions.govern.response import GovernResponse, respond
from memsieve.actions.registry import Action, Call, Command
from memsieve.core.callers import identify
from memsieve.core.facts import Terms
from memsieve.core.model import Judgement
from memsieve.core.pointers import MOST_POINTERS
from memsieve.core.prompts import BUDGETS, refs_of
from memsieve.firewall import Inquiry

_COLOURS = {"use_now": "green", "inspect_before_use": "yellow", "rehydrate": "cyan", "do_not_use": "red"}


async def govern(call: Call, request: GovernRequest) -> GovernResponse:
    runtime = call.runtime
    terms = runtime.terms(request.upstream, call.client.tenant)
    upstream = runtime.settings.upstreams.get(terms.upstream)
    candidates = candidates_of(
        request, (upstream and upstream.memory_kind) or "fact", runtime.settings.limits
    )
    inquiry = _inquiry(call, request, terms, "govern", request.query_text)
    judgements = await runtime.firewall.judge(inquiry, candidates)
    refs = None
    if request.resolve_evidence:
        pointed = (one for one in judgements if one.decision.verdict == "rehydrate")
        refs = list(dict.fromkeys(ref for one in pointed for ref in refs_of(one)))[:MOST_POINTERS]
    return await _answer(call, request, inquiry, judgements, refs)


async def rehydrate(call: Call, request: RehydrateRequest) -> GovernResponse:
    return await _answer(call, request, _inquiry(call, request, Terms(), "rehydrate"), [], request.refs)


def _inquiry(call: Call, request: PromptRequest, terms: Terms, route: str, query: str = "") -> Inquiry:
    return Inquiry(
        identify(call.client, context_of(request)),
        terms if request.mode is None else replace(terms, mode=request.mode),
        call.runtime.policy,
        route,
        query,
        prompt_only=True,
        style=request.context_mode,
        budget=BUDGETS[request.budget_profile],
    )


async def _answer(
    call: Call, request: PromptRequest, inquiry: Inquiry, judgements: list[Judgement], refs: list[str] | None
) -> GovernResponse:
    evidence, reports = ([], None) if refs is None else await resolve(call.runtime, inquiry, refs)
    judgements += evidence
    release = await call.runtime.firewall.release(inquiry, judgements)
    response = respond(judgements, release, inquiry.terms.mode, request.include_records)
    response.resolved_evidence = reports
    return response


def render(response: GovernResponse) -> RenderableType:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("Memory", overflow="fold")
    table.add_column("Verdict", no_wrap=True)
    table.add_column("Rules", overflow="fold")
    table.add_column("Why")
    context = response.agent_context
    for summary, posture in zip(
        response.memory_use_receipt.decision_summaries, context.command_posture, strict=True
    ):
        verdict = plain(summary.agent_surface, _COLOURS[summary.agent_surface])
        table.add_row(
            plain(summary.memory_id), verdict, plain(", ".join(summary.reason_codes)), plain(posture.reason)
        )
    return Group(
        table,
        *(plain(f"{one.ref}: {one.status} {one.detail or ''}") for one in response.resolved_evidence or ()),
        plain("Prompt", "bold"),
        plain(context.prompt_text, lines=True),
        plain(""),
        plain(f"Trace {response.trace_id}", "dim"),
    )


ACTIONS = (
    Action(
        name="govern",
        summary="Give each candidate a verdict, and make the agent's prompt from them.",
        input=GovernRequest,
        output=GovernResponse,
        handler=govern,
        permission="read",
        route="/v1/memory/govern",
        command=Command(
            "govern",
            render=render,
            read_input=read_file,
            options=(
                "query_text",
                "upstream",
                "mode",
                "context_mode",
                "budget_profile",
                "include_records",
                "resolve_evidence",
                "tenant_id",
            ),
        ),
    ),
    Action(
        name="rehydrate",
        summary="Fetch the evidence that pointers name, check its digest, and govern it.",
        input=RehydrateRequest,
        output=GovernResponse,
        handler=rehydrate,
        permission="read",
        route="/v1/memory/rehydrate",
        command=Command(
            "rehydrate", render, ("refs",), ("mode", "context_mode", "budget_profile", "tenant_id")
        ),
    ),
)
