"""Judge candidates that the caller has retrieved itself."""

from msgspec.structs import replace
from rich import box
from rich.console import Group, RenderableType
from rich.table import Table

from memsieve.actions.display import plain
from memsieve.actions.govern.request import GovernRequest, candidates_of, context_of, read_file
from memsieve.actions.govern.response import GovernResponse, respond
from memsieve.actions.registry import Action, Call, Command
from memsieve.core.callers import identify
from memsieve.core.prompts import BUDGETS
from memsieve.firewall import Inquiry

_COLOURS = {"use_now": "green", "inspect_before_use": "yellow", "rehydrate": "cyan", "do_not_use": "red"}


async def govern(call: Call, request: GovernRequest) -> GovernResponse:
    runtime = call.runtime
    terms = runtime.terms(request.upstream, call.client.tenant)
    if request.mode is not None:
        terms = replace(terms, mode=request.mode)
    upstream = runtime.settings.upstreams.get(terms.upstream)
    candidates = candidates_of(
        request, (upstream and upstream.memory_kind) or "fact", runtime.settings.limits
    )
    inquiry = Inquiry(
        identify(call.client, context_of(request)),
        terms,
        runtime.policy,
        "govern",
        request.query_text,
        prompt_only=True,
        style=request.context_mode,
        budget=BUDGETS[request.budget_profile],
    )
    judgements = await runtime.firewall.judge(inquiry, candidates)
    release = await runtime.firewall.release(inquiry, judgements)
    return respond(judgements, release, terms.mode, request.include_records)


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
                "tenant_id",
            ),
        ),
    ),
)
