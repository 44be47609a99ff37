"""The pipeline's one way in to the detectors."""

from msgspec import Struct

from memsieve.detectors.normalise import plain
from memsieve.detectors.planted import has_planted_instruction
from memsieve.detectors.secrets import plain_has_secret


class Findings(Struct, frozen=True, gc=False):
    secret: bool = False
    planted_instruction: bool = False


def screen(text: str) -> Findings:
    """What the text holds. It depends on the text alone, so it can be cached by digest."""
    data = plain(text).encode()
    return Findings(plain_has_secret(data), has_planted_instruction(text, data))
