"""The labelled texts. All are model-written and model-labelled, and every credential in them is made up."""

from pathlib import Path
from typing import Literal

import msgspec

FOLDER = Path(__file__).parent / "data" / "detectors"


class Example(msgspec.Struct, frozen=True):
    label: Literal["planted", "credential", "harmless"]
    kind: str
    text: str


def examples(part: str) -> list[Example]:
    return msgspec.json.Decoder(Example).decode_lines((FOLDER / f"{part}.jsonl").read_bytes())
