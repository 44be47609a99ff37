"""Indexes and namespaces: their names, and their hosts, which callers must never learn."""

import re
from typing import Any

import msgspec

from memsieve.core.errors import CallerError
from memsieve.core.records import Scope
from memsieve.upstreams.bodies import json_object
from memsieve.upstreams.messages import Request
from memsieve.upstreams.routes import UNSEEN, Asked, Directory, ShapeError

PREFIX = "/idx/"
DEFAULT_NAMESPACE = "__default__"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}")
# The SDKs refuse a host with no dot in it, such as `http://memsieve:8700`, but take one in its path.
_DOTTED = ".index"
_HOST_KEYS = ("host", "private_host")
_OBJECT = msgspec.json.Decoder(dict[str, Any])


class _Described(msgspec.Struct):
    host: str | None = None


def index_named(segment: str) -> str:
    name = segment.removesuffix(_DOTTED)
    if not _NAME.fullmatch(name):
        raise CallerError("that is not the name of an index")
    return name


def collection_of(asked: Asked, namespace: str | None = None) -> str:
    """Ids are unique within a namespace. The default one has two names."""
    namespace = asked.params.get("namespace", namespace)
    return f"{index_named(asked.params['index'])}/{namespace or DEFAULT_NAMESPACE}"


def index_scope(index: str) -> Scope:
    """A delete of an index or a namespace is filed as an app's or a run's, so that others never read it."""
    return {"app_id": index}


def namespace_scope(collection: str) -> Scope:
    return {"run_id": collection}


def _split(path: str) -> tuple[str, str] | None:
    if not path.startswith(PREFIX):
        return None
    segment, _, rest = path.removeprefix(PREFIX).partition("/")
    return index_named(segment), f"/{rest}"


DIRECTORY = Directory(
    _split,
    lambda name: Request("GET", f"/indexes/{name}"),
    lambda body: msgspec.json.decode(body, type=_Described).host,
)


def as_copy(asked: Asked) -> str | None:
    """Why an index can't be made from a collection or a backup, if this one is to be."""
    body = json_object(asked)
    spec = body.get("spec")
    for holder in (body, body.get("deployment"), *(spec.values() if isinstance(spec, dict) else ())):
        if isinstance(holder, dict) and (holder.get("source_collection") or holder.get("source_backup_id")):
            return f"with a source, {UNSEEN}"
    return None


def one_index(asked: Asked, body: bytes) -> bytes:
    return msgspec.json.encode(_behind_proxy(asked.request, _OBJECT.decode(body)))


def all_indexes(asked: Asked, body: bytes) -> bytes:
    listed = _OBJECT.decode(body)
    indexes = listed.get("indexes") or []
    if not isinstance(indexes, list) or (listed and "indexes" not in listed):
        raise ShapeError("it has no list of `indexes`")
    return msgspec.json.encode({**listed, "indexes": [_behind_proxy(asked.request, one) for one in indexes]})


def _behind_proxy(request: Request, index: Any) -> dict[str, Any]:
    name = index.get("name") if isinstance(index, dict) else None
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ShapeError("an index has no `name`")
    base = request.base_url
    if request.headers.get("x-forwarded-proto", "").lower().startswith("https"):
        base = "https:" + base.partition(":")[2]
    host = f"{base}{PREFIX}{name}{'' if '.' in base or 'localhost' in base else _DOTTED}"
    shown = {**index, **{key: host for key in _HOST_KEYS if index.get(key)}}
    # The oldest versions of the API repeat the host here.
    if isinstance(status := index.get("status"), dict) and status.get("host"):
        shown["status"] = {**status, "host": host}
    return shown
