"""What memsieve writes into a store's rows on their way out, and takes out of them on their way back."""

import re
from typing import Any

from memsieve.core.errors import CallerError
from memsieve.core.model import Judgement
from memsieve.core.prompts import pointer_to

PLACEHOLDER = "[withheld]"
VERDICT_KEY = "memsieve_verdict"
REASON_KEY = "memsieve_reason"

_POINTER = "[rehydrate]"
_UNVERIFIED = "[unverified]"
_OUTDATED = "[possibly outdated]"
# Copies of the text that Mem0 can leave in the metadata.
_TEXT_COPIES = ("text_lemmatized", "data")
# In ASCII, since a whole sentence of Japanese has no space in it either.
_IS_WORD = re.compile(r"[!-~]{0,300}").fullmatch
_OUTDATED_REASONS = frozenset(("superseded", "stale", "stale_date"))
# At the start of a line, where a row's text would begin, after any bullet.
_LEADING_MARKERS = re.compile(
    rf"^([-*\d.) \t]{{0,8}})(?:(?:{re.escape(_UNVERIFIED)}|{re.escape(_OUTDATED)}) ?)+", re.MULTILINE
)


def shown_text(judgement: Judgement) -> str:
    """What stands in the place of the text, by the judgement's delivery."""
    match judgement.delivered:
        case "full":
            return judgement.candidate.text
        case "marked":
            outdated = not _OUTDATED_REASONS.isdisjoint(judgement.decision.reasons)
            return f"{_OUTDATED if outdated else _UNVERIFIED} {judgement.candidate.text}"
        case "pointer":
            return pointer_to(judgement)
        case _:
            return PLACEHOLDER


def verdict_keys(judgement: Judgement) -> dict[str, str]:
    return {VERDICT_KEY: judgement.decision.verdict, REASON_KEY: judgement.decision.reasons[0]}


def unmark(text: str, *, overwrites: bool) -> tuple[str, bool]:
    """A text that is being written, without its markers, and whether it had any.

    A new text may mention a placeholder. One that `overwrites` a memory may not.
    """
    if "[" not in text:
        return text, False
    unmarked = _LEADING_MARKERS.sub(r"\1", text)
    for stand_in in (PLACEHOLDER, _POINTER):
        if stand_in in unmarked if overwrites else unmarked.lstrip().startswith(stand_in):
            raise CallerError(
                f"the text holds {stand_in}, which stands for a memory that was not delivered, "
                "and writing it would replace the real text; send new text, or leave the text out",
                code="placeholder_write",
            )
    return unmarked, holds_marker(text)


def before_markers(text: str) -> str:
    """A prompt up to its first line that quotes a marked memory."""
    starts = [at for marker in (_UNVERIFIED, _OUTDATED) if (at := text.find(marker)) >= 0]
    return text[: text.rfind("\n", 0, min(starts)) + 1] if starts else text


def holds_marker(text: str) -> bool:
    return _UNVERIFIED in text or _OUTDATED in text


def without_verdict_keys(metadata: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in metadata.items() if key not in (VERDICT_KEY, REASON_KEY)}


def without_copies(metadata: dict[str, Any], text: str) -> dict[str, Any]:
    """Only short, plain values: a title or a summary says what the text says."""
    folded = text.casefold().strip()

    def is_safe(value: Any) -> bool:
        if not isinstance(value, str):
            return not isinstance(value, dict | list)
        word = value.casefold()
        return _IS_WORD(word) is not None and folded not in word and (len(word) < 4 or word not in folded)

    return {key: value for key, value in metadata.items() if key not in _TEXT_COPIES and is_safe(value)}
