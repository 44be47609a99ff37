"""What the operator's commands on trust share in their output."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from memsieve.actions.display import defuse, plain


def moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def counted(count: int) -> str:
    return "1 memory" if count == 1 else f"{count:,} memories"


def lines(*texts: str | None) -> Text:
    """One line for each text that is given, whatever it holds."""
    return Text("\n".join(defuse(text).replace("\n", "\\n") for text in texts if text))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], if_empty: str = "") -> RenderableType:
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        shown.add_column(heading, overflow="fold")
    for row in rows:
        # Only a list makes several lines, so no stored text can pose as a row.
        shown.add_row(*(Text("\n").join(map(plain, cell if type(cell) is list else [cell])) for cell in row))
    return shown if shown.row_count else plain(if_empty)
