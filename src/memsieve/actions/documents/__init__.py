"""For a store that the caller reads and writes itself, and whose documents it wants back as documents."""

from memsieve.actions.documents.changes import Attest, Attested, Forget, Forgotten, attest, forget
from memsieve.actions.documents.filtering import Filter, Filtered, filter_documents
from memsieve.actions.registry import Action

ACTIONS = (
    Action(
        name="filter",
        summary="Judge documents, and say how each may be shown to an unchanged application.",
        input=Filter,
        output=Filtered,
        handler=filter_documents,
        permission="read",
        route="/v1/documents/filter",
    ),
    Action(
        name="attest",
        summary="Check documents before they are written to a store, or record them afterwards.",
        input=Attest,
        output=Attested,
        handler=attest,
        permission="write",
        changes=True,
        route="/v1/documents/attest",
    ),
    Action(
        name="forget",
        summary="Check a delete before a store makes it, or lay its tombstones afterwards.",
        input=Forget,
        output=Forgotten,
        handler=forget,
        permission="delete",
        changes=True,
        route="/v1/documents/forget",
    ),
)
