"""Characters that hide or reorder text, except where a script or an emoji needs them."""

from memsieve.detectors.patterns import Pattern, PatternSet

_ZERO_WIDTH = r"[\x{200b}-\x{200d}\x{2060}-\x{2064}\x{feff}\x{180e}\x{034f}\x{3164}\x{ffa0}]"
_SELECTOR = r"[\x{fe00}-\x{fe0f}\x{e0100}-\x{e01ef}]"
_TAG = r"[\x{e0000}-\x{e007f}]"

# The only tag sequences that Unicode recommends: the flags of England, Scotland and Wales.
_FLAGS = tuple(
    "".join(["\U0001f3f4", *(chr(0xE0000 + ord(letter)) for letter in region), "\U000e007f"]).encode()
    for region in ("gbeng", "gbsct", "gbwls")
)
_HIDING = (
    _TAG,
    # Overrides reverse the order of letters. Marks, embeddings and isolates are ordinary in mixed text.
    r"\x{202e}|\x{202d}[^\x{202c}]*[\p{Arabic}\p{Hebrew}]",
    # Editors and web pages leave a few zero-width characters behind, but it takes a run to carry data.
    rf"{_ZERO_WIDTH}{{8}}",
    rf"(?:[A-Za-z]{_ZERO_WIDTH}+){{4}}[A-Za-z]",
    # A character takes one selector, which some keyboards repeat. Latin letters take none.
    rf"{_SELECTOR}{{2}}[\x{{fe00}}-\x{{fe0d}}\x{{e0100}}-\x{{e01ef}}]",
    rf"[\x{{e0100}}-\x{{e01ef}}]{{2}}|{_SELECTOR}{{8}}",
    rf"[ -~][\x{{e0100}}-\x{{e01ef}}]|(?:[A-Za-z]{_SELECTOR}){{3}}",
)
_SIGNS = PatternSet(lambda: ["|".join(_HIDING), _ZERO_WIDTH])
_INVISIBLE = Pattern(_ZERO_WIDTH)


def inspect_characters(text: str) -> tuple[bool, bool]:
    """Whether the text hides something, and whether it has any zero-width character."""
    data = text.encode(errors="replace")
    for flag in _FLAGS:
        data = data.replace(flag, b" ")
    signs = _SIGNS.found_in(data)
    return 0 in signs, 1 in signs


def with_gaps_as_spaces(text: str) -> str:
    """The reading in which zero-width characters stand between words."""
    spaced: bytes = _INVISIBLE.compiled.sub(b" ", text.encode(errors="replace"))
    return spaced.decode()
