"""Cutting a text into tokens. Each distinct word is worked out once."""

import re
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from memsieve.detectors.normalise import plain
from memsieve.detectors.updates.grammar import IRREGULAR, TAGS, VERBS
from memsieve.detectors.updates.lexicon import (
    CHOICES,
    COMPOUNDS,
    MONTHS,
    MULTIPLIERS,
    NUMBERS,
    SYNONYMS,
    UNITS,
    WEEKDAYS,
)

# These patterns only ever see one word, of at most this length.
_LONGEST_WORD = 120
_SHAPES = re.compile(
    r"""(?P<email>[\w.+-]+@[\w-]+\.[\w.-]+)
    |(?P<url>(?:\w+://|www\.)\S+|[a-z][\w-]*(?:\.[\w-]+)*\.(?:com|org|net|io|dev|internal|local|example)\b\S*)
    |(?P<path>[~.]?/[\w.-]\S*)
    |(?P<date>\d{4}-\d\d-\d\d\S*|\d\d?[/.]\d\d?[/.]\d{4}|\d\d?/\d\d?/\d\d)
    |(?P<ip>\d+\.\d+\.\d+\.\d+\S*)
    |(?P<phone>\+\d[\d-]*|\d{3}[-.]\d{3,4}(?:[-.]\d{4})?|0\d{2,})
    |(?P<clock>\d\d?(?::\d\d)?[ap]\.?m|\d\d?:\d\d|noon|midnight)
    |(?P<ordinal>\d+(?:st|nd|rd|th))
    |(?P<quarter>q[1-4])
    |(?P<word>\d{4}s)
    |(?P<version>v\d+(?:\.\d+)*|\d+\.\d+\.[\dx]+)""",
    re.VERBOSE,
)
_AMOUNT = re.compile(r"([$€£¥₹]?)(\d+(?:,\d{3})*(?:\.\d+)?)-?([a-z%€°]*)(?:/([a-z]+)|-(old))?")
_CONTRACTIONS = {"n't": "not", "'m": "am", "'re": "are", "'ve": "have", "'ll": "will", "'d": "would"}
_SPELT_OUT = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "doesnt": "does not",
    "dont": "do not",
    **{f"{word}'s": f"{word} is" for word in ("it", "that", "he", "she", "there", "what")},
}
_STOPS = {".": "stop", "!": "stop", ";": "stop", "?": "ask", ",": "comma", ":": "colon", ")": "comma"}


class Token(Struct, frozen=True, gc=False):
    text: str
    # A part of speech from `grammar.TAGS`, a kind of value, a mark of punctuation, or `word`.
    tag: str
    stem: str = ""
    # Written with a capital, or like an identifier.
    name: bool = False
    # The verb that it may be, and in which form: `base`, `s`, `ing` or `past`.
    verb: str = ""
    form: str = ""
    number: float = 0


END = Token("", "end")


def at(tokens: list[Token], position: int) -> Token:
    return tokens[position] if 0 <= position < len(tokens) else END


def stem_of(word: str) -> str:
    word = SYNONYMS.get(word, word)
    if word.endswith("ies") and len(word) > 4:
        word = word[:-3] + "y"
    elif word.endswith("s") and len(word) > 3 and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    return word


def root_of(word: str) -> str:
    """Coarser than the stem, and no longer a word: "dancing", "dances" and "danced" share one."""
    for ending in ("ing", "ed"):
        if word.endswith(ending) and len(word) > len(ending) + 2:
            word = word[: -len(ending)]
            break
    if len(word) > 3 and (word[-1] == word[-2] or word[-1] == "e"):
        word = word[:-1]
    return word[:-1] + "i" if word.endswith("y") else word


def tokens_of(text: str) -> list[Token]:
    found: list[Token] = []
    text = plain(text).replace("—", " ; ")
    for spaced, joined in _COMPOUNDS:
        text = text.replace(spaced, joined)
    for line in text.splitlines():
        for chunk in line.split():
            if len(chunk) <= _LONGEST_WORD:
                found += _chunk(chunk)
        found.append(_STOP)
    return _with_names(found) if text.islower() else found


def _with_names(tokens: list[Token]) -> list[Token]:
    """Where no word has a capital, the one after "lives in" or "works at" is still a name."""
    for position, token in enumerate(tokens[2:], 2):
        lead = f"{tokens[position - 2].verb} {tokens[position - 1].text}"
        if lead in _BEFORE_NAMES and token.tag == "word" and not token.verb and token.text not in CHOICES:
            tokens[position] = replace(token, name=True)
    return tokens


_BEFORE_NAMES = frozenset(("live in", "base in", "move to", "relocate to", "work at", "work for"))
_STOP = Token(".", "stop")
_COMPOUNDS = [(f" {one.replace('-', ' ')}", f" {one}") for one in sorted(COMPOUNDS)]


@lru_cache(maxsize=30_000)
def _chunk(chunk: str) -> tuple[Token, ...]:
    if chunk in ("-", "\u2013", "--"):
        return (_STOP,)
    if chunk in ("=", "->", "→"):
        return (Token(":", "colon"),)
    opened = chunk.lstrip("\"'([*`")
    word = opened.rstrip("\"')]*`.,;:!?")
    after = [Token(mark, _STOPS[mark]) for mark in opened[len(word) :] if mark in _STOPS][-1:]
    if word.lower() in ("dr", "mr", "mrs", "ms", "st", "prof", "e.g", "i.e") and word != "ms":
        after = []
    before = [Token("(", "comma")] if chunk[0] == "(" and not word.isdecimal() else []
    return (*before, *(_pieces(word) if word else ()), *(() if chunk[0] == "(" and not before else after))


def _pieces(word: str) -> list[Token]:
    lower = word.lower()
    if lower.startswith(("mid-", "early-", "late-")) and lower.partition("-")[2] in MONTHS:
        return [_word(word.partition("-")[2].title())]
    if lower in _SPELT_OUT:
        return [_word(part) for part in _SPELT_OUT[lower].split()]
    if lower.endswith("'s"):
        return [*(_pieces(word[:-2]) if word[:-2] else ()), Token("'s", "of")]
    for ending, meaning in _CONTRACTIONS.items():
        if lower.endswith(ending) and lower != ending:
            return [_word(word[: -len(ending)]), _word(meaning)]
    if shape := _SHAPES.fullmatch(lower):
        return [Token(lower, shape.lastgroup or "word", lower)]
    if amount := _AMOUNT.fullmatch(lower.replace("-year-old", "years-old")):
        return _amount(lower, *amount.groups())
    count, _, unit = lower.partition("-")
    if count in NUMBERS and (not unit or unit.removesuffix("-old") in UNITS or unit in NUMBERS):
        number = Token(count, "number", count, number=NUMBERS[count] + NUMBERS.get(unit, 0))
        rest = unit.split("-") if unit and unit not in NUMBERS else ["times"] * (count == "twice")
        return [number, *map(_word, rest)]
    return [_word(word)]


def _amount(
    text: str, currency: str, digits: str, unit: str, per: str | None, old: str | None
) -> list[Token]:
    number = float(digits.replace(",", ""))
    if unit in MULTIPLIERS or (currency and unit == "m"):
        number, unit = number * MULTIPLIERS.get(unit, 1e6), ""
    if unit and stem_of(unit) not in UNITS and "-" not in text and unit[0] not in "°xm":
        return [Token(text, "word", text, name=True)]
    rest = [currency or unit, per and "per", per, old]
    return [Token(digits, "number", digits, number=number), *(_word(part) for part in rest if part)]


def _word(word: str) -> Token:
    lower = word.lower()
    if lower in MONTHS and (word[0].isupper() or len(lower) > 5):
        return Token(lower, "month", MONTHS[lower])
    if lower.removesuffix("s") in WEEKDAYS:
        return Token(lower, "weekday", lower.removesuffix("s"))
    if lower in TAGS and not (word.isupper() and word in ("US", "IT")) and word != "Plus":
        return Token(lower, TAGS[lower], lower)
    name = not word.islower() or not word.replace("-", "").isalpha()
    verb, form = _verb(lower)
    stem = stem_of(SYNONYMS.get(lower) or IRREGULAR.get(lower, lower).lstrip("#"))
    return Token(lower, "word", stem, name and word[0] not in "$€£¥₹%", verb, form)


def _verb(word: str) -> tuple[str, str]:
    if word in IRREGULAR:
        return IRREGULAR[word], "past"
    if word in VERBS:
        return word, "base"
    for ending, form in (("s", "s"), ("ed", "past"), ("ing", "ing")):
        if word.endswith(ending) and not word.endswith("ss") and len(word) > len(ending) + 1:
            bare = word[: -len(ending)]
            guesses: tuple[str, ...] = (bare + "e", bare, bare[:-1], bare.removesuffix("e")[:-1] + "y")
            if form == "s":
                guesses = (bare, bare.removesuffix("e"), bare.removesuffix("ie") + "y")
            elif bare[-1] != bare[-2]:
                guesses = (bare + "e", bare, bare.removesuffix("i") + "y")
            return next((guess for guess in guesses if guess in VERBS), ""), form
    return "", ""
