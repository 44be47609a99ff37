"""Which of a record's fields are its text. Pinecone has no field for it, so each library chose its own."""

from collections.abc import Callable
from typing import Any

import msgspec

from memsieve.core.dates import read_instant
from memsieve.core.fields import Fields

# LlamaIndex keeps a whole node here, as JSON.
NODE = "_node_content"
# LangChain's and LlamaIndex's.
_LAYOUTS = frozenset(("text", NODE))
# Mem0's `data`, and names in common use. Beside another text, a single word under one of these is a label.
_COMMON = frozenset(
    ("data", "chunk_text", "page_content", "content", "body", "memory", "document", "passage")
)
_NAMED = _LAYOUTS | _COMMON
# By their letters alone, as claims are read.
_NEVER_TEXT = frozenset(
    ("source", "origin", "userid", "agentid", "teamid", "createdat", "updatedat", "textlemmatized")
)
_LONGEST_DATE = 64
_NODE_OBJECT = msgspec.json.Decoder(dict[str, Any])


def configured_key(fields: Fields) -> str | None:
    return fields.text and fields.text.removeprefix("metadata.")


def named_texts(values: dict[str, Any], fields: Fields) -> dict[str, Any]:
    """All of them count: an application may read any one, so a change to any one is a change of the text."""
    if (key := configured_key(fields)) and _holds_text(values.get(key)):
        return {key: values[key]}
    found = {key: values[key] for key in sorted(values.keys() & _NAMED) if _holds_text(values[key])}
    if len(found) > 1:
        return {key: value for key, value in found.items() if key in _LAYOUTS or _is_prose(value)} or found
    return found


def texts_in(values: dict[str, Any], fields: Fields) -> dict[str, Any]:
    """The text's fields. In a layout that isn't known, any field of several words may be one."""
    return named_texts(values, fields) or guessed_texts(values, fields)


def guessed_texts(values: dict[str, Any], fields: Fields) -> dict[str, Any]:
    mapped = (fields.owner, fields.expiry, fields.origin, fields.time, fields.lifecycle)
    keys = values.keys() - {path.removeprefix("metadata.") for path in mapped if path}
    return {key: values[key] for key in sorted(keys) if _may_be_text(key, values[key])}


def joined(texts: dict[str, Any]) -> str:
    if len(texts) == 1:
        ((key, value),) = texts.items()
        if key != NODE and type(value) is str:
            return value
    parts: dict[str, None] = {}

    def note(text: str) -> str:
        parts[text] = None
        return text

    for key, value in texts.items():
        edited(key, value, note)
    return "\n".join(parts)


def edited(key: str, value: Any, edit: Callable[[str], str]) -> Any:
    """A field's value with each text in it edited. It is the same object if none has changed."""
    if isinstance(value, list):
        items = [edit(item) for item in value]
        return value if items == value else items
    if key != NODE:
        return edit(value)
    try:
        node = _NODE_OBJECT.decode(value)
    except (msgspec.DecodeError, RecursionError):
        return edit(value)
    has_changed = False
    for holder in (node, node.get("text_resource")):
        if isinstance(holder, dict) and isinstance(text := holder.get("text"), str) and text:
            holder["text"] = edit(text)
            has_changed |= holder["text"] != text
    return msgspec.json.encode(node).decode() if has_changed else value


def standing_in(texts: dict[str, Any], memory_id: str, stand_in: str) -> dict[str, Any]:
    """The text's fields with nothing of the text, in a form that their library can still read."""
    shown: dict[str, Any] = {
        key: [stand_in] if isinstance(value, list) else stand_in for key, value in texts.items()
    }
    if NODE in shown:
        shown[NODE] = msgspec.json.encode({"id_": memory_id, "text": stand_in}).decode()
        shown["_node_type"] = "TextNode"
    return shown


def _may_be_text(key: str, value: Any) -> bool:
    if not (_holds_text(value) and _is_prose(value)) or key.startswith("memsieve_"):
        return False
    is_date = type(value) is str and len(value) <= _LONGEST_DATE and read_instant(value) is not None
    return not is_date and "".join(filter(str.isalnum, key.lower())) not in _NEVER_TEXT


def _holds_text(value: Any) -> bool:
    return type(value) is str or (
        type(value) is list and bool(value) and all(type(one) is str for one in value)
    )


def _is_prose(value: str | list[str]) -> bool:
    """Many scripts have no spaces."""
    if isinstance(value, list):
        return any(map(_is_prose, value))
    return not value.isascii() or len(value.split(None, 1)) > 1
