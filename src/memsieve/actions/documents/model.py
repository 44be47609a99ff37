"""A document, and the id under which it is on record."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct

from memsieve.core.claims import read_claims
from memsieve.core.model import Candidate

# Never blank, which is where the govern API's candidates are on record.
DEFAULT_COLLECTION = "documents"
TEXT_PREFIX = "text:"

Collection = Annotated[
    str, Meta(min_length=1, max_length=512, description="Keeps the ids of two stores apart.")
]
# Loaders use a path or a URL as an id.
DocumentId = Annotated[str, Meta(min_length=1, max_length=4096)]


class Document(Struct, forbid_unknown_fields=True, gc=False):
    text: str
    id: Annotated[DocumentId | None, Meta(description="Without one, it is known by its text and owner.")] = (
        None
    )
    metadata: dict[str, Any] = {}


def text_id(candidate: Candidate, digest: Callable[[str], str]) -> str:
    """Ids go on the ledger, so the digest is keyed."""
    return TEXT_PREFIX + digest(f"{read_claims(candidate).owner}\0{candidate.text}")
