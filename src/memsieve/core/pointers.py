"""Pointers from a memory to its evidence, such as `docs:faq.md#lines=10-20&sha256=9f86d081...`."""

import re
from typing import NamedTuple

from memsieve.core.model import Candidate

MOST_POINTERS = 32
_LONGEST = 300
_DIGEST = re.compile(r"(?:sha256[:=])?([0-9a-f]{16,64})")
_LINES = re.compile(r"lines=([1-9][0-9]{0,8})(?:-([1-9][0-9]{0,8}))?")


class Pointer(NamedTuple):
    location: str
    # The start, at least, of the SHA-256 of the whole source when the memory was made.
    sha256: str | None = None
    lines: tuple[int, int] | None = None


def read_pointer(ref: str) -> Pointer:
    location, _, fragment = ref.strip().partition("#")
    sha256 = lines = None
    for part in fragment.lower().split("&"):
        if part.startswith("sha256"):
            # A digest that can't be read matches nothing.
            sha256 = match[1] if (match := _DIGEST.fullmatch(part)) else "unreadable"
        elif match := _LINES.fullmatch(part):
            lines = int(match[1]), int(match[2] or match[1])
    return Pointer(location, sha256, lines)


def refs_in(candidate: Candidate) -> list[str]:
    """The caller's, then the store's. Any writer can set the store's, so they can't be sentences."""
    metadata = candidate.metadata
    stored = metadata.get("evidence_refs") or []
    stored = list(stored) if isinstance(stored, list | tuple) else [stored]
    if isinstance(source := metadata.get("source"), str) and (digest := metadata.get("source_sha256")):
        stored.append(f"{source.replace(' ', '%20')}#sha256={digest}")
    plain = (ref for ref in stored if isinstance(ref, str) and len(ref) <= _LONGEST and len(ref.split()) == 1)
    return list(dict.fromkeys((*candidate.evidence_refs, *plain)))[:MOST_POINTERS]
