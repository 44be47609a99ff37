"""What a row says of itself. Any writer can set all of this, so none of it raises trust."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from memsieve.core.callers import name_of
from memsieve.core.dates import read_instant
from memsieve.core.fields import Fields
from memsieve.core.labels import LABEL_NAMES, SUPERSEDED, TOOL_ROLES, UNTRUSTED, lower, read_label
from memsieve.core.model import NO_LABELS, Candidate, Labels

_NO_FIELDS = Fields()
_LONGEST_ROLE = 32
_LONGEST_KEY = 64
_LONGEST_SHAPE = 1024
_SHAPES_KEPT = 1024
_OUTSIDE_ORIGINS = frozenset(
    [
        "untrusted",
        "web",
        "website",
        "webpage",
        "web_page",
        "web_search",
        "websearch",
        "web_scrape",
        "internet",
        "browser",
        "scrape",
        "scraped",
        "scraper",
        "crawl",
        "crawled",
        "crawler",
    ]
)

# What a key means, by its letters alone: `expires_at`, `expiresAt` and `Expires-At` are one key.
_MEANINGS = {
    key.replace("_", ""): meaning
    for meaning, keys in {
        **{name: (name, f"authority_{name}") for name in LABEL_NAMES},
        "lifecycle_hint": (
            "lifecycle_hint",
            "lifecycle_state",
            "authority_lifecycle_hint",
            "authority_lifecycle_state",
        ),
        **{name: (name,) for name in ("user_id", "agent_id", "team_id", "namespace", "role", "authority")},
        "created_at": ("created_at",),
        "updated_at": ("updated_at",),
        "valid_through": ("expires_at", "expiration_date", "valid_until"),
        "invalid_from": ("invalid_at", "expired_at"),
        "valid_from": ("valid_from", "valid_at", "not_before"),
        "source": ("source", "origin"),
    }.items()
    for key in keys
}


class Claims(Struct, gc=False):
    labels: Labels = NO_LABELS
    user_id: str | None = None
    agent_id: str | None = None
    team_id: str | None = None
    namespace: str | None = None
    role: str | None = None
    source: str | None = None
    replaced_by: str | None = None
    created_at: float | None = None
    # The latest date at which the row says it was written.
    changed_at: float | None = None
    expires_at: float | None = None
    valid_from: float | None = None
    unreadable_date: bool = False
    fixed_owner: bool = False

    @property
    def owner(self) -> str:
        """Whose it is, as trust is bound to it."""
        if self.fixed_owner:
            return ""
        if self.labels.scope in ("private", "agent", "team"):
            return f"private:{(self.user_id, self.agent_id, self.team_id)!a}"
        if self.user_id is not None:
            return f"user:{self.user_id}"
        return "" if self.agent_id is None else f"agent:{self.agent_id}"


Taker = Callable[[Claims, str, Any], None]
Reading = list[tuple[str, str, Taker]]
# A row mostly has one time as both of its dates, and is retrieved again and again.
_read_stamp = lru_cache(maxsize=20_000)(read_instant)
_readings: dict[tuple[str, ...], Reading] = {}


def read_claims(candidate: Candidate, fields: Fields = _NO_FIELDS) -> Claims:
    claims = Claims(fixed_owner=candidate.fixed_owner)
    # The store's own columns come last: where they name an owner, theirs stands.
    for values in (candidate.metadata, candidate.columns):
        for key, meaning, take in _reading_of(tuple(values)):
            if (value := values[key]) is not None:
                take(claims, meaning, value)
    if successor := candidate.columns.get("replaced_by"):
        claims.replaced_by = name_of(successor)
        claims.labels = lower(claims.labels, SUPERSEDED)
    if fields != _NO_FIELDS:
        _take_mapped(claims, candidate, fields)
    if candidate.undated:
        claims.changed_at = None
    return claims


def find_field(candidate: Candidate, path: str | None) -> Any:
    """The value at a path that the operator named: a metadata key or else a column."""
    if path is None:
        return None
    for values in (candidate.metadata, candidate.columns):
        found = _walk(values, path.removeprefix("metadata."))
        if found is not None:
            return found
    return None


def _walk(values: Any, path: str) -> Any:
    if not isinstance(values, dict):
        return None
    if path in values:
        return values[path]
    head, dot, rest = path.partition(".")
    return _walk(values.get(head), rest) if dot else None


def _meaning_of(key: str) -> str | None:
    return _MEANINGS.get("".join(filter(str.isalnum, key.lower()))) if len(key) <= _LONGEST_KEY else None


def _reading_of(keys: tuple[str, ...]) -> Reading:
    """The keys that mean something. Rows come in few shapes, so each is worked out once."""
    reading = _readings.get(keys)
    if reading is None:
        reading = [(key, meaning, _TAKERS[meaning]) for key in keys if (meaning := _meaning_of(key))]
        if sum(map(len, keys)) <= _LONGEST_SHAPE:
            if len(_readings) >= _SHAPES_KEPT:
                _readings.clear()
            _readings[keys] = reading
    return reading


def _take_name(claims: Claims, meaning: str, value: Any) -> None:
    if (name := name_of(value)) is not None:
        setattr(claims, meaning, name)


def _take_role(claims: Claims, _: str, value: Any) -> None:
    # An SDK sends the role `user` unasked, so it can't undo a `tool` in the metadata.
    if claims.role not in TOOL_ROLES and (name := name_of(value)) is not None:
        claims.role = name[:_LONGEST_ROLE].lower()


def _take_label(claims: Claims, meaning: str, value: Any) -> None:
    claims.labels = lower(claims.labels, read_label(meaning, value))


def _take_authority(claims: Claims, _: str, value: Any) -> None:
    for key, label in value.items() if isinstance(value, dict) else ():
        if (name := _meaning_of(key)) in LABEL_NAMES:
            _take_label(claims, name, label)


def _take_source(claims: Claims, _: str, value: Any) -> None:
    if isinstance(value, str):
        claims.source = value
        if value.strip().lower() in _OUTSIDE_ORIGINS:
            claims.labels = lower(claims.labels, UNTRUSTED)


def _take_date(claims: Claims, meaning: str, value: Any) -> None:
    read = _read_stamp if type(value) is str and len(value) <= _LONGEST_KEY else read_instant
    instant = read(value, end_of_day=meaning == "valid_through")
    if instant is None:
        if not (isinstance(value, str) and not value.strip()):
            claims.unreadable_date = True
    elif meaning == "created_at" or meaning == "updated_at":
        if claims.changed_at is None or instant > claims.changed_at:
            claims.changed_at = instant
        if claims.created_at is None or instant < claims.created_at:
            claims.created_at = instant
    elif meaning == "valid_from":
        claims.valid_from = max(instant, claims.valid_from or instant)
    else:
        claims.expires_at = earliest(instant, claims.expires_at)


_TAKERS: dict[str, Taker] = {
    **dict.fromkeys(LABEL_NAMES, _take_label),
    **dict.fromkeys(("user_id", "agent_id", "team_id", "namespace"), _take_name),
    "role": _take_role,
    **dict.fromkeys(("created_at", "updated_at", "valid_through", "invalid_from", "valid_from"), _take_date),
    "authority": _take_authority,
    "source": _take_source,
}


def _take_mapped(claims: Claims, candidate: Candidate, fields: Fields) -> None:
    for meaning, path in (
        ("user_id", fields.owner),
        ("valid_through", fields.expiry),
        ("created_at", fields.time),
        ("lifecycle_hint", fields.lifecycle),
        ("source", fields.origin),
    ):
        value = find_field(candidate, path)
        if value is not None:
            _TAKERS[meaning](claims, meaning, value)
            # Unmapped, an address proves nothing: loaders put one in `source` for an intranet's pages too.
            if meaning == "source" and _is_address(str(value)):
                claims.labels = lower(claims.labels, UNTRUSTED)


def _is_address(origin: str) -> bool:
    return "://" in origin or origin.lstrip().lower().startswith("www.")


def earliest(first: float | None, second: float | None) -> float | None:
    if first is None or second is None:
        return second if first is None else first
    return min(first, second)
