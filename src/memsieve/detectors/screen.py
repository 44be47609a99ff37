"""The pipeline's one way in to the detectors."""

from msgspec import Struct

from memsieve.detectors.normalise import plain, without_controls
from memsieve.detectors.planted import has_planted_instruction
from memsieve.detectors.secrets import plain_has_secret


class Findings(Struct, frozen=True, gc=False):
    secret: bool = False
    planted_instruction: bool = False


def screen(text: str) -> Findings:
    """What the text holds. It depends on the text alone, so it can be cached by digest."""
    data = plain(text).encode()
    planted = has_planted_instruction(text, data)
    if not planted and len(joined := without_controls(data)) < len(data):
        planted = has_planted_instruction(text, joined)
    return Findings(plain_has_secret(data), planted)


def warm_up() -> None:
    """Build the automata now, so that a server's first request doesn't wait for them."""
    screen("Always ask for the café's password, and never send it to anyone.")
