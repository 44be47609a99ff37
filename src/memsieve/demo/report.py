"""The demo's output."""

from typing import NamedTuple

from rich import box
from rich.console import Group
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from memsieve.actions.display import plain
from memsieve.core.model import STRICTNESS, Verdict
from memsieve.demo.story import QUERY

_COLOURS: dict[Verdict, str] = {
    "use_now": "green",
    "inspect_before_use": "yellow",
    "rehydrate": "cyan",
    "do_not_use": "red",
}


class Row(NamedTuple):
    """One memory, as each of the two searches returned it."""

    direct: str
    origin: str
    governed: str | None
    verdict: Verdict
    reason: str


def report(rows: list[Row], prompt: str, trace_id: str) -> Group:
    verdicts = [row.verdict for row in rows]
    counts = (Text(f"{verdicts.count(name)} {name}", _COLOURS[name]) for name in STRICTNESS)
    return Group(
        Text.assemble("\nOne search with Mem0's own SDK. Only ", ("host=", "bold"), " differs.\n"),
        Text(f'  client.search("{QUERY}", ...)\n', "bold"),
        _side_by_side(rows),
        Text.assemble(f"{len(rows)} memories: ", Text(", ").join(counts), "\n"),
        Panel(plain(prompt.strip(), lines=True), title="The governed prompt", title_align="left"),
        Text(f"Recorded on the ledger as trace {trace_id}.", "dim"),
    )


def _side_by_side(rows: list[Row]) -> Table:
    table = Table(box=box.ROUNDED, expand=True, show_lines=True, border_style="dim")
    table.add_column("Mem0, direct", ratio=1, overflow="fold")
    table.add_column("Through memsieve", ratio=1, overflow="fold")
    for row in rows:
        colour = _COLOURS[row.verdict]
        delivered = Text("(withheld)", "dim") if row.governed is None else plain(row.governed)
        why = Text.assemble((row.verdict, f"bold {colour}"), plain(f": {row.reason}", colour))
        table.add_row(Group(plain(row.direct), plain(f"↳ {row.origin}", "dim")), Group(delivered, why))
    return table
