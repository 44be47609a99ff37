"""The part of a file or page that a pointer names, if it can be judged on its own."""

from memsieve.core.pointers import Pointer
from memsieve.detectors.secrets import cuts_a_secret
from memsieve.evidence.resolvers import EvidenceError

# Room for a private key between its first line and the excerpt.
_CONTEXT_CHARS = 32_000


def excerpt(data: bytes, pointer: Pointer, text_chars: int) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise EvidenceError("unavailable", "it is not UTF-8 text") from None
    if "\0" in text:
        # As in UTF-16 without a BOM.
        raise EvidenceError("unavailable", "it is not UTF-8 text: it has NUL bytes")
    before = after = ""
    if pointer.lines is not None:
        first, last = pointer.lines
        lines = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
        if first > last:
            raise EvidenceError("refused", "its `lines` end before they start")
        if first > len(lines):
            raise EvidenceError("unavailable", "it ends before the first of its `lines`")
        before, text, after = map("\n".join, (lines[: first - 1], lines[first - 1 : last], lines[last:]))
    if len(text) > text_chars:
        raise EvidenceError(
            "unavailable",
            f"it is longer than the {text_chars:,} characters of `limits.text_chars`: "
            "point to a part of it, as in `#lines=1-50`",
        )
    if (before or after) and cuts_a_secret(
        f"{before[-_CONTEXT_CHARS:]}\n", text, f"\n{after[:_CONTEXT_CHARS]}"
    ):
        raise EvidenceError("refused", "its `lines` are part of a credential")
    return text
