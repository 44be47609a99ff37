"""The concepts that planted instructions are made of, and the phrases that express each."""

from collections.abc import Callable, Iterator
from importlib.resources import files

from memsieve.detectors.folding import without_accents
from memsieve.detectors.patterns import PatternSet

Phrases = dict[str, list[str]]

_GAPS = (r" \w+", r":\w+", r"|\w+", r"[\w")


def _read(name: str) -> Phrases:
    sections: Phrases = {}
    for line in files(__name__).joinpath(name).read_text(encoding="utf-8").splitlines():
        if line.startswith("[") and line[1:-1].isidentifier():
            section = sections.setdefault(line[1:-1], [])
        elif line and not line.startswith("#"):
            section.append(line)
    classes = [line.split(" = ") for line in sections.pop("classes", [])]
    for concept, lines in sections.items():
        phrases = "\n".join(phrase for line in lines for phrase in _alternatives(line))
        for word_class, pattern in reversed(classes):
            phrases = phrases.replace(f"{{{word_class}}}", pattern)
        sections[concept] = without_accents(phrases).splitlines()
    return sections


def _alternatives(line: str) -> Iterator[str]:
    """Splits a pattern at each `|` that is outside brackets."""
    depth = start = 0
    is_escaped = in_class = False
    for place, char in enumerate(line):
        if is_escaped or char == "\\":
            is_escaped = not is_escaped
        elif in_class or char == "[":
            in_class = char != "]"
        elif char in "()":
            depth += 1 if char == "(" else -1
        elif char == "|" and not depth:
            yield line[start:place]
            start = place + 1
    yield line[start:]


def _as_whole_words(phrases: list[str]) -> str:
    # In sorted order, RE2 merges the beginnings that phrases share.
    words: list[str] = []
    signs: list[str] = []
    for phrase in sorted(phrases):
        opening = phrase.replace("(?:", "")
        is_word = opening[0].isalnum() or opening.startswith((r"\w", r"\d", "[a-z"))
        (words if is_word else signs).append(phrase)
    if words:
        signs.append(rf"\b(?:{'|'.join(words)})")
    return rf"(?:{'|'.join(signs)})(?:\b|\W|$)"


def _run_together(phrases: list[str]) -> str:
    return "|".join(phrases).replace(" ?", "").replace(" ", "")


def _has_gap(phrase: str) -> bool:
    return any(gap in phrase for gap in _GAPS)


class Lexicon:
    """Finds concepts in folded text. A set of concepts is an integer, with one bit for each."""

    def __init__(self) -> None:
        latin = _read("english.ini")
        self._bits = {concept: 1 << place for place, concept in enumerate(latin)}
        for concept, phrases in _read("latin.ini").items():
            latin[concept] += phrases
        # In one automaton, each open gap would multiply the states of every other phrase.
        fixed = {
            concept: [each for each in phrases if not _has_gap(each)] for concept, phrases in latin.items()
        }
        gapped = {concept: list(filter(_has_gap, phrases)) for concept, phrases in latin.items()}
        self._in_fixed = self._finder(fixed, _as_whole_words)
        self._in_gapped = self._finder(gapped, _as_whole_words)
        self._in_other_scripts = self._finder(_read("other_scripts.ini"), "|".join)
        self.concepts_in_letters = self._finder(fixed, _run_together)

    def _finder(self, table: Phrases, pattern_of: Callable[[list[str]], str]) -> Callable[[bytes], int]:
        found_in = PatternSet(lambda: map(pattern_of, filter(None, table.values()))).found_in
        bit_at = [self._bits[concept] for concept, phrases in table.items() if phrases].__getitem__
        return lambda folded: sum(map(bit_at, found_in(folded)))

    def bits_of(self, names: str) -> int:
        """The set that is written `a|b`."""
        return sum(self._bits[name] for name in names.split("|") if name)

    def names_of(self, concepts: int) -> list[str]:
        return [name for name, bit in self._bits.items() if concepts & bit]

    def concepts_in(self, folded: bytes) -> int:
        concepts = self._in_fixed(folded) | self._in_gapped(folded)
        return concepts if folded.isascii() else concepts | self._in_other_scripts(folded)
