"""Finds and masks credentials in a memory's text and metadata."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from memsieve.detectors.normalise import plain, without_controls
from memsieve.detectors.patterns import PatternSet
from memsieve.detectors.secret_formats import FORMATS
from memsieve.detectors.secret_labels import LABELS, Label, label_of_key
from memsieve.detectors.secret_prose import Span, labelled_values
from memsieve.detectors.secret_values import is_stated_password, is_word_list

MASK = "[redacted]"

# Each distinct value costs a pass in search of its repeats. A text with more is masked whole.
_MAX_VALUES = 64
_MAX_MASKING_ROUNDS = 4
_MAX_CLEAN_PAIRS = 8192
_MAX_CACHED_LENGTH = 128

_CUES = PatternSet(
    lambda: [pattern.source for pattern, _ in FORMATS] + [label.names.source for label in LABELS]
)
_clean_pairs: set[tuple[Any, Any]] = set()


def has_secret(text: str) -> bool:
    return plain_has_secret(plain(text).encode())


def plain_has_secret(data: bytes) -> bool:
    """For a caller that already has the text in its `plain` form."""
    cues = _CUES.found_in(data)
    if cues and any(_spans(data, cues)):
        return True
    joined = without_controls(data)
    return len(joined) < len(data) and plain_has_secret(joined)


def cuts_a_secret(before: str, part: str, after: str) -> bool:
    """Whether `part` holds some of a secret that shows as one only with the text around it."""
    pieces = [plain(piece).encode() for piece in (before, part, after)]
    data, first = b"".join(pieces), len(pieces[0])
    last = first + len(pieces[1])
    spans = _spans(data, _CUES.found_in(data))
    return any(start < last and end > first for start, end in spans) and not plain_has_secret(pieces[1])


def _spans(data: bytes, cues: list[int]) -> Iterator[Span]:
    for cue in sorted(cues):
        if cue >= len(FORMATS):
            yield from labelled_values(LABELS[cue - len(FORMATS)], data)
            continue
        pattern, is_secret = FORMATS[cue]
        for match in pattern.compiled.finditer(data):
            start, end = match.span(1)
            if is_secret(data[start:end], data[max(0, start - 32) : start]):
                yield start, end


def mask_secrets(text: str) -> str:
    """The text with each secret, and each repeat of it, replaced. A text with a secret is also normalised."""
    for _ in range(_MAX_MASKING_ROUNDS):
        data = plain(text).encode()
        spans = sorted(_spans(data, _CUES.found_in(data)))
        if not spans:
            return MASK if without_controls(data) != data and plain_has_secret(data) else text
        secrets = {data[start:end] for start, end in spans}
        if len(secrets) > _MAX_VALUES:
            break
        text = _without(data, spans, secrets)
    return MASK


def _without(data: bytes, spans: list[Span], secrets: set[bytes]) -> str:
    for secret in secrets:
        start = data.find(secret)
        while start >= 0:
            spans.append((start, start + len(secret)))
            start = data.find(secret, start + len(secret))
    kept: list[bytes] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not kept:
            kept.append(data[done:start])
        done = max(done, end)
    return MASK.encode().join([*kept, data[done:]]).decode(errors="replace")


def metadata_has_secret(metadata: dict[str, Any]) -> bool:
    """Whether any key, at any depth, names a credential and holds one, or any string contains one."""
    try:
        if _clean_pairs.issuperset(metadata.items()):
            return False
    except TypeError:  # A list or a mapping among the values.
        pass
    pending: list[tuple[Any, Any]] = list(metadata.items())
    while pending:
        key, value = pair = pending.pop()
        if isinstance(value, dict):
            pending.append((None, key))
            pending.extend(value.items())
            if "value" in value:  # {"password": {"value": ...}} and {"name": "password", "value": ...}
                pending.extend((name, value["value"]) for name in (key, value.get("name"), value.get("key"))
                               if isinstance(name, str))  # fmt: skip
        elif isinstance(value, list | tuple):
            pending.append((None, key))
            pending.extend((key, item) for item in value)
        elif isinstance(value, str | int | float | None) and pair not in _clean_pairs:
            if _pair_has_secret(str(key or ""), value):
                return True
            if len(str(key)) + len(str(value)) <= _MAX_CACHED_LENGTH:
                if len(_clean_pairs) >= _MAX_CLEAN_PAIRS:
                    _clean_pairs.clear()
                _clean_pairs.add(pair)
    return False


def _pair_has_secret(key: str, value: str | float | None) -> bool:
    is_secret, label = _read_key(key) if len(key) <= _MAX_CACHED_LENGTH else _read_key.__wrapped__(key)
    if is_secret:
        return True
    if value is None or isinstance(value, bool | float):
        return False
    data = plain(str(value)).encode().strip()
    if label and (
        label.is_value(data.removeprefix(b"Bearer ").removeprefix(b"Basic "))
        or (label.takes_a_word and is_stated_password(data))
        or (label.least_words and is_word_list(data, label.least_words))
    ):
        return True
    return isinstance(value, str) and plain_has_secret(data)


@lru_cache(maxsize=1024)
def _read_key(key: str) -> tuple[bool, Label | None]:
    """Whether the key is itself a secret, and the kind of credential that it names."""
    data = plain(key).encode()
    return plain_has_secret(data), label_of_key(data)
