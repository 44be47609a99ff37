"""Finds the value that belongs to a label, in a sentence or an assignment."""
# ruff: noqa: RUF001

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

from memsieve.detectors import secret_values as values
from memsieve.detectors.patterns import Pattern
from memsieve.detectors.secret_labels import OTHER_SENSE, Label

Span = tuple[int, int]

# How far from its label a value is looked for, in bytes. It keeps the work for each label constant, and
# leaves room for a numbered list of 24 words.
_REACH = 400
_REACH_BACK = 100
# Each label is dear to check. A text with more of one kind than any manual has is taken for a secret, unread.
_MOST_LABELS = 256
_BYTES_A_FURTHER_LABEL = 64

# Scripts in which a value may follow or precede a word with no space between.
_UNSPACED = r"\x{0900}-\x{0e7f}\x{3000}-\x{9fff}\x{ac00}-\x{d7af}\x{060c}"
_VALUE = (
    r"(?:\"([^\"\n]+)\"|'([^'\n]+)'\B|`([^`\n]+)`|\*\*([^*\s]+)\*\*|"
    rf"(\d{{1,4}}(?: \d{{1,4}})+\b|[^\s{_UNSPACED}]+))"
)
_IS = r"is|was|are|'s|lautet"
_LINKS = (
    r"to|from|as|be|remains|ist|auf|es|era|est|é|è|para|por|jest|är|er|je|adalah|là|это|на|هي|هو|היא|[-–—]"
)
_ADVERB = r"(?:(?:now|still|just|currently|simply|actually|always|jetzt|ahora|agora|maintenant)\s+)?"
# In these two, the first group is a link that states the value outright.
_ADJACENT = Pattern(
    rf"(?i)(?:[\"*]+\]?|'\B\]?)?\s*(:=|=>|[:=>]|(?:{_IS})\b:?)?(?:\*\*\s)?\s*{_ADVERB}\(?{_VALUE}"
)
_LINKED = Pattern(rf"(?i)(?:([:=]\s|\s(?:{_IS}):?\s)|\s(?:{_LINKS}):?\s|[{_UNSPACED}]:?)\s*{_ADVERB}{_VALUE}")
_BEFORE = Pattern(
    rf"(?i)(?:^|\s){_VALUE}\s(?:is|as|als|como|comme|ist|es|est)\s"
    r"(?:the|my|our|her|his|their|an?|das|mein|mi|la|le|mon)?\s?(?:[\w'-]+\s){0,3}\z"
)
_BEFORE_WORDS = (
    r"(?i)(?:\s(?:for|to|of)\s[\w' -]{1,40}?)?[\"']?\s*(?:[:=]|(?:is|are|lautet)\b:?|[是は]|\s)\s*[\"']?"
)
_WORD = r"(?:(?:\d+[.)] ?)?[a-z]+(?:,?\s+|\b))"
_WORDS = Pattern(rf"{_BEFORE_WORDS}({_WORD}{{4,}})")
# One word more than a passphrase may have.
_FEW_WORDS = Pattern(rf"{_BEFORE_WORDS}({_WORD}{{4,8}})")
_LOGIN_PAIR = Pattern(r"\s[\w.@+-]+(?: / |:| and )([^\s/]+)|\s(?:admin|root|\S+@\S+)/([^\s/]+)")
_MORE_CODES = Pattern(r"(?:(?:,? and |,?\s+(?:- )?)(?:[A-Za-z-]*\d[\w-]*|[A-Z]{4,}\b))*")
_REST_OF_VALUE = Pattern(r"\S*")
_SENTENCE_END = Pattern(r"[^\s:][.?]\s|[^\s:=]\r?\n|。")
_CLAUSE_END = Pattern(r"\s*(?:\z|[\r\n]|(?:and|but|for)\s)")
_QUALIFIER = Pattern(r"(?i)\s(?:for|to|of|on|at|für|zum|zur)\s[\pL\d' -]{1,50}")
_UNIT = Pattern(r"(?i)\s?(?:char|digit|bit|byte|second|minute|day|time|iteration|user|round|euro|年|位|桁)")
# What follows a label and makes it the name of something else: "password reset", "${PASSWORD}".
_OTHER_NOUN = Pattern(
    r"(?i)\}|@|>\]|[\"']\)\.|-[a-z]+-|"
    r"[ -](?:polic|reset(?: [^t]|s|\b[^ ]| ti| tok)|manager|hash|length|rule|field|page|expir|rotation|"
    r"requirement|hint|prompt|protect|strength|histor|file|id\b|name|count|limit|usage|budget|santa|prefix|"
    r"fingerprint|ending|ends|ticket|link|attempt|vault|auth|pad|format|version|complexity|type|address|"
    r"contract)"
)


def labelled_values(label: Label, data: bytes) -> Iterator[Span]:
    done = 0
    most = _MOST_LABELS + len(data) // _BYTES_A_FURTHER_LABEL
    names = [name.span() for name in islice(label.names.compiled.finditer(data), most + 1)]
    if len(names) > most:
        yield 0, len(data)
        return
    for (start, end), (next_name, _) in pairwise([*names, (len(data), 0)]):
        if start < done or _OTHER_NOUN.compiled.match(data[end : end + 16]):
            continue
        if OTHER_SENSE.compiled.search(data[max(0, start - 16) : end]):
            continue
        for first, last in _after(label, data[end : end + _REACH], next_name - end):
            done = end + last
            if last >= _REACH - 4:
                done = _REST_OF_VALUE.compiled.match(data, done).end()
            yield end + first, done
        origin = max(0, start - _REACH_BACK)
        before = label.layout == "single" and _BEFORE.compiled.search(data[origin:start])
        if before:
            (first, last), value, _ = _value_of(before)
            if label.is_value(value) and not _is_year(value):
                yield origin + first, origin + last


def _is_year(value: bytes) -> bool:
    return len(value) == 4 and value.startswith((b"19", b"20"))


def _value_of(match: Any) -> tuple[Span, bytes, bool]:
    """The span to mask, the value without the sentence's punctuation, and whether it was in quotes."""
    group = match.lastindex
    start, end = match.span(group)
    value: bytes = match.group(group)
    if group != match.re.groups:
        return (start, end), value, True
    value = value.rstrip(b".,;")
    return (start, start + len(value)), value.partition(b";")[0].strip(b"\"'`):?") or value, False


def _after(label: Label, window: bytes, next_name: int) -> Iterator[Span]:
    """A link past `next_name` is left to that name, so a text full of labels is still read only once."""
    words = label.least_words and (_FEW_WORDS if label.takes_a_word else _WORDS).compiled.match(window)
    if words and values.is_word_list(words.group(1), label.least_words):
        is_stated = not window[: words.start(1)].isspace()
        if not label.takes_a_word or (is_stated and _is_whole_clause(window, words)):
            yield words.start(1), words.start(1) + len(words.group(1).rstrip())
            return
    sentence_end = _SENTENCE_END.compiled.search(window)
    limit = min(sentence_end.end() if sentence_end else len(window), next_name + 1)
    if label.layout == "pair":
        for pair in _LOGIN_PAIR.compiled.finditer(window):
            if pair.start() >= limit:
                break
            if label.is_value(pair.group(pair.lastindex).rstrip(b".,;")):
                yield pair.span(pair.lastindex)
        return
    adjacent = _ADJACENT.compiled.match(window)
    if adjacent:
        yield from _if_secret(label, window, adjacent)
    for linked in _LINKED.compiled.finditer(window):
        if linked.start() >= limit - 1:
            break
        yield from _if_secret(label, window, linked)


def _is_whole_clause(window: bytes, words: Any) -> bool:
    return len(words.group(1).split()) <= 7 and window[words.end() : words.end() + 1] in b".\"'"


def _if_secret(label: Label, window: bytes, match: Any) -> Iterator[Span]:
    (start, end), value, is_quoted = _value_of(match)
    link, is_adjacent = match.group(1), match.start() == 0
    if value.isdigit() and _UNIT.compiled.match(window, end):
        return
    # "was changed in March to ..." may go on to a year, but "is 2019" is a PIN.
    if not (is_adjacent or link) and _is_year(value):
        return
    if label.takes_a_word and (is_adjacent or _QUALIFIER.spans(window[: match.start()])):
        stands_alone = is_quoted or end < match.end() or _CLAUSE_END.compiled.match(window, end)
        is_stated = (link and stands_alone) or (is_quoted and window.startswith(b" "))
        if is_stated and values.is_stated_password(value):
            yield start, end
            return
    if label.is_value(value) and not (is_quoted and label.takes_a_word and b" " in value):
        yield start, _MORE_CODES.compiled.match(window, end).end() if label.layout == "list" else end
