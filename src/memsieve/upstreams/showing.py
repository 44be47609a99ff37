"""What may be left of a row whose text is not delivered, in any store."""

from collections.abc import Iterable
from typing import Any

from memsieve.core.dates import read_instant
from memsieve.core.markers import shown_text
from memsieve.core.model import Judgement


def marker_of(judgement: Judgement) -> str:
    """What leads the text of a row that is delivered marked."""
    return shown_text(judgement).removesuffix(judgement.candidate.text)


def bare_row(row: dict[str, Any], name_keys: Iterable[str], time_keys: Iterable[str]) -> dict[str, Any]:
    """A row's id, owner and times. A writer can put any text in place of a time."""
    kept = {key: row[key] for key in name_keys if key in row}
    return kept | {
        key: row[key] if read_instant(row[key]) is not None else None for key in time_keys if key in row
    }
