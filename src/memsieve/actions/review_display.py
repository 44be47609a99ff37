"""What the operator's commands on trust share in their output."""

from collections.abc import Sequence
from datetime import UTC, datetime

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from memsieve.actions.display import defuse, plain

_LONGEST_WHOLE_ID = 40


def moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def counted(count: int) -> str:
    return "1 memory" if count == 1 else f"{count:,} memories"


def lines(*texts: str | None) -> Text:
    """One line for each text that is given, whatever it holds."""
    return Text("\n".join(defuse(text).replace("\n", "\\n") for text in texts if text))


def table(
    headings: Sequence[str], rows: Sequence[Sequence[object]], if_empty: str = "", *, ids_in: int = 0
) -> RenderableType:
    """The column `ids_in` isn't folded to make room, so that its ids can be copied."""
    if not rows:
        return plain(if_empty)
    # Only a list makes several lines, so no stored text can pose as a row.
    cells = [[list(map(plain, cell if type(cell) is list else [cell])) for cell in row] for row in rows]
    longest_id = max(line.cell_len for row in cells for line in row[ids_in])
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for position, heading in enumerate(headings):
        is_whole = position == ids_in and longest_id <= _LONGEST_WHOLE_ID
        shown.add_column(heading, overflow="fold", no_wrap=is_whole)
    for row in cells:
        shown.add_row(*map(Text("\n").join, row))
    return shown
