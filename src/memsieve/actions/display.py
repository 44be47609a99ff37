"""Stored text, made fit for a terminal."""

import re

from rich.text import Text

# Control characters but the line feed, those that reorder or break a line, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def defuse(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def plain(text: object, style: str = "", *, limit: int | None = None, lines: bool = False) -> Text:
    """Text that is never markup or an escape code. It is one line, unless `lines` is set."""
    shown = str(text).replace("\r\n", "\n").expandtabs(4) if lines else " ".join(str(text).split())
    if limit is not None and len(shown) > limit:
        shown = shown[: limit - 1] + "…"
    return Text(defuse(shown), style)
