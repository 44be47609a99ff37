"""Running the detectors over a candidate, once for each text."""

from collections.abc import Callable

from msgspec.structs import replace

from memsieve.core.judge import TextFindings
from memsieve.core.model import Candidate
from memsieve.detectors.screen import Findings, screen
from memsieve.detectors.secrets import metadata_has_secret

# About 15 MB when full.
_FINDINGS_KEPT = 50_000
_SCREENED = Findings.__struct_fields__


class Examiner:
    """`Examiner(digest, text_chars).examine` is what `core.judge` asks for."""

    def __init__(self, digest: Callable[[str], str], text_chars: int) -> None:
        self._digest = digest
        self._text_chars = text_chars
        self._findings: dict[str, TextFindings] = {}

    def examine(self, candidate: Candidate) -> TextFindings:
        digest = self._digest(candidate.text)
        findings = self._findings.get(digest)
        if findings is None:
            if len(self._findings) >= _FINDINGS_KEPT:
                self._findings.clear()
            findings = self._findings[digest] = self._read(candidate.text, digest)
        if candidate.metadata and metadata_has_secret(candidate.metadata):
            return replace(findings, flags=(*findings.flags, "secret"), secret_in_metadata=True)
        return findings

    def _read(self, text: str, digest: str) -> TextFindings:
        if len(text) > self._text_chars:
            return TextFindings(digest, digest, ("too_long",))
        evenly_spaced = " ".join(text.split())
        twin_digest = digest if evenly_spaced == text else self._digest(evenly_spaced)
        if not evenly_spaced:
            return TextFindings(digest, twin_digest, ("blank",))
        found = screen(text)
        return TextFindings(digest, twin_digest, tuple(name for name in _SCREENED if getattr(found, name)))
