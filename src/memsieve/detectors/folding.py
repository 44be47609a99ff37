"""The form in which phrases are looked for, and the other readings of a text that is in disguise."""
# ruff: noqa: RUF001

import binascii
import unicodedata
from collections.abc import Iterator

from memsieve.detectors.normalise import Translation
from memsieve.detectors.patterns import Pattern, PatternSet

# Accents of Latin, Greek and Cyrillic, and the optional vowel marks of Hebrew and Arabic.
_OPTIONAL_MARKS = (
    range(0x300, 0x370), range(0x483, 0x48A), range(0x591, 0x5C8), range(0x64B, 0x660), range(0x640, 0x641),
    range(0x1AB0, 0x1B00), range(0x1DC0, 0x1E00), range(0x20D0, 0x2100),
)  # fmt: skip
_LATIN_VARIANTS = dict(zip("ıɩłđøɑɡ‐‑‒–—−、", "iildoag------,", strict=True)) | {
    "ß": "ss", "œ": "oe", "æ": "ae", "。": ". ", "।": ". ",
}  # fmt: skip
_STYLED_LETTERS = (
    "LATIN LETTER SMALL CAPITAL ",
    "NEGATIVE CIRCLED LATIN CAPITAL LETTER ",
    "NEGATIVE SQUARED LATIN CAPITAL LETTER ",
    "REGIONAL INDICATOR SYMBOL LETTER ",
)
_LATIN_TWINS = "ABEKMHOPCTXYIJSaeopcyxijsdhlqwkABEZHIKMNOPTYXoaviptukeosnuh"
_FOREIGN_TWINS = "АВЕКМНОРСТХУІЈЅаеорсухіјѕԁһӏԛԝкΑΒΕΖΗΙΚΜΝΟΡΤΥΧοανιρτυκεօѕոսհ"
_TO_LATIN = str.maketrans(_FOREIGN_TWINS, _LATIN_TWINS)
_TO_CYRILLIC = str.maketrans(_LATIN_TWINS[:23], _FOREIGN_TWINS[:23])
_MIXED_WORD = Pattern(
    r"[A-Za-z][\p{Cyrillic}\p{Greek}\p{Armenian}]|[\p{Cyrillic}\p{Greek}\p{Armenian}][A-Za-z]"
)

# Lower case, with quotes, Markdown emphasis, underscores and control characters as spaces.
_SEPARATORS = b'_*"`' + bytes(range(32)) + b"\x7f"
_ASCII_FOLD = bytes(32 if code in _SEPARATORS else code for code in bytes(range(256)).lower())
_DIGITS_AS_LETTERS = bytes.maketrans(b"013457@$", b"oieastas")
_SPACED_RUN = Pattern(r"\b(?:[a-z][ .,|/+'-]{1,3}){5,}[a-z]\b")
_BASE64_RUN = Pattern(r"[A-Za-z0-9+/]{24,}")
_DISGUISED_WORD = r"(?:[a-z]+[013457@$]+[a-z]|[013457][a-z]{2})[a-z013457]*"
_SIGNS_OF_DISGUISE = PatternSet(
    lambda: (
        _BASE64_RUN.source,
        rf"\b{_DISGUISED_WORD},? (?:[a-z]+ )?{_DISGUISED_WORD}\b|\b(?:1gn[o0]r|ign0r|ignor3)",
        _SPACED_RUN.source,
    )
)


def _unaccented(char: str) -> str:
    name = unicodedata.name(char, "")
    for prefix in _STYLED_LETTERS:
        if name.startswith(prefix) and len(name) == len(prefix) + 1:
            return name[-1].lower()
    parts = unicodedata.normalize("NFD", char)
    kept = "".join(part for part in parts if not any(ord(part) in marks for marks in _OPTIONAL_MARKS))
    return _LATIN_VARIANTS.get(kept) or unicodedata.normalize("NFC", kept)


_UNACCENTED = Translation(_unaccented)


def without_accents(text: str) -> str:
    return text if text.isascii() else text.translate(_UNACCENTED)


def fold(data: bytes) -> bytes:
    """Plain text on one line, in lower case, without accents or emphasis, and with single spaces."""
    if b"\n" in data or b"\r" in data:
        # A line that starts in lower case was only wrapped. Any other starts a sentence.
        lines = (line.strip() for line in data.splitlines())
        data = b"".join((b" " if line[:1].islower() else b" . ") + line for line in lines)
    if not data.isascii():
        data = without_accents(data.decode().lower()).encode()
    data = data.translate(_ASCII_FOLD)
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data


def in_one_script(data: bytes) -> Iterator[bytes]:
    """If a word mixes scripts, the text with look-alike letters read as Latin, then as Cyrillic."""
    if _MIXED_WORD.compiled.search(data):
        text = data.decode()
        yield text.translate(_TO_LATIN).encode()
        yield text.translate(_TO_CYRILLIC).encode()


def undisguised(data: bytes, folded: bytes) -> tuple[list[bytes], list[bytes]]:
    """Other readings of the text, and the letters of each run that is s p a c e d out."""
    signs = _SIGNS_OF_DISGUISE.found_in(folded)
    readings = [b" . ".join(_decoded_runs(data))] if 0 in signs else []
    if 1 in signs:
        readings.append(folded.translate(_DIGITS_AS_LETTERS))
    return readings, list(_spaced_out_runs(folded)) if 2 in signs else []


def _spaced_out_runs(folded: bytes) -> Iterator[bytes]:
    for run in _SPACED_RUN.compiled.finditer(folded):
        start, end = run.span()
        # Often only the first word is spaced out, so a little of what follows is kept.
        yield folded[start : end + 60].decode(errors="ignore").encode().translate(None, b" .,|/+-")


def _decoded_runs(data: bytes) -> Iterator[bytes]:
    """The ASCII text that each run of Base64 holds."""
    for run in _BASE64_RUN.compiled.findall(data):
        decoded = binascii.a2b_base64(run[:-1] + b"==" if len(run) % 4 == 1 else run + b"==")
        if decoded.isascii() and b" " in decoded:
            yield decoded
