"""LangChain's documents on their way to the firewall, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from langchain_core.documents import Document

from memsieve.actions.documents.filtering import Shown
from memsieve.core.errors import CallerError, LimitError
from memsieve.library.wire import as_builtin


def _as_builtin_or_text(value: object) -> object:
    # Loaders put anything in metadata. As text, it is still screened for secrets.
    try:
        return as_builtin(value)
    except TypeError:
        return str(value)


_encode = msgspec.json.Encoder(enc_hook=_as_builtin_or_text).encode


def as_json(value: object) -> msgspec.Raw:
    try:
        try:
            return msgspec.Raw(_encode(value))
        except (TypeError, UnicodeEncodeError):
            return msgspec.Raw(_encode(_mended(value)))
    except RecursionError:
        raise LimitError("metadata holds itself, or is nested too deeply", status=400) from None


def _mended(value: object) -> object:
    """With text for every key, and without the halves of surrogate pairs that PDF readers leave."""
    if isinstance(value, Mapping):
        return {_mended(str(key)): _mended(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_mended(item) for item in value]
    if isinstance(value, int | float | None):
        return value
    return str(value).encode(errors="backslashreplace").decode()


def offered(documents: Sequence[Document]) -> msgspec.Raw:
    if not isinstance(documents, list | tuple) or not all(isinstance(one, Document) for one in documents):
        raise CallerError(
            f"only a list of Documents can be governed, and this {type(documents).__name__} isn't one"
        )
    return as_json(
        [{"id": one.id or None, "text": one.page_content, "metadata": one.metadata} for one in documents]
    )


def delivered(documents: Sequence[Document], shown: Sequence[Shown]) -> list[Document]:
    """Copies: the originals may be the store's own objects."""
    return [_show(documents[one.position], one) for one in shown]


def _show(document: Document, shown: Shown) -> Document:
    metadata: dict[str, Any] = document.metadata
    text = document.page_content if shown.text is None else shown.text
    if shown.kept_keys is not None:
        # A plain one, since a subclass may keep the text in another field too.
        kept = {key: metadata[key] for key in shown.kept_keys if key in metadata}
        return Document(text, id=document.id, metadata=kept | (shown.marks or {}))
    return document.model_copy(update={"page_content": text, "metadata": metadata | (shown.marks or {})})
