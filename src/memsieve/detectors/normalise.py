"""Brings the many ways of writing one text to one form."""

import unicodedata
from collections.abc import Callable

# Normalising sorts each run of combining marks in quadratic time, so it is done a piece at a time.
_PIECE = 512
_MAX_REMEMBERED_CHARACTERS = 20_000

# Draw nothing, yet are not format characters: grapheme joiner, Hangul fillers, Khmer inherent vowels.
_BLANKS = frozenset("\u034f\u115f\u1160\u3164\uffa0\u17b4\u17b5")
_CONTROLS = bytes([*range(9), *range(14, 32), 127])


class Translation(dict[int, str]):
    """A table for `str.translate` that works out each character when it is first seen."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        self._translate = translate

    def __missing__(self, code: int) -> str:
        if len(self) >= _MAX_REMEMBERED_CHARACTERS:
            self.clear()
        self[code] = result = self._translate(chr(code))
        return result


def _visible(char: str) -> str:
    category = unicodedata.category(char)
    if category == "Cf" or char in _BLANKS or "VARIATION SELECTOR" in unicodedata.name(char, ""):
        return ""
    if category == "Cs":
        return "\ufffd"
    if category == "Nd":
        return str(unicodedata.digit(char))
    if char in "\x85\u2028\u2029":
        return "\n"
    if char in "\u2018\u2019\u02bc":
        return "'"
    if char in "\u201c\u201d\u201e«»「」『』":
        return '"'
    return " " if char == "\u2800" else char


_VISIBLE = Translation(_visible)


def without_controls(data: bytes) -> bytes:
    """A terminal or a prompt drops control characters, which joins what they kept apart."""
    return data.translate(None, _CONTROLS)


def plain(text: str) -> str:
    """The text as it is seen: compatibility forms, digits and quotes unified, invisible characters gone."""
    if text.isascii():
        return text
    text = text.translate(_VISIBLE)
    pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    return "".join(unicodedata.normalize("NFKC", piece) for piece in pieces)
