"""The shape of `memsieve.yaml`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from memsieve.config.slots import check_slot
from memsieve.core.fields import Fields
from memsieve.core.model import Evidence, Kind, Lifecycle, Mode, Trust

DEFAULT_TENANT = "default"
MEBIBYTE = 1 << 20

Permission = Literal["read", "write", "delete", "unfiltered", "operate"]
# Names become parts of Redis keys, record names and URLs.
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}\Z"
Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Limits(Section, frozen=True):
    # Room for 10,000 candidates of 4 KB each.
    request_bytes: Count = 64 * MEBIBYTE
    reply_bytes: Count = 64 * MEBIBYTE
    candidates: Count = 20_000
    text_chars: Count = 200_000
    nesting: Count = 64
    # For a request's body to arrive.
    request_seconds: Seconds = 30
    upstream_seconds: Seconds = 30
    # A write may wait on the store's language model. Mem0's SDK waits as long.
    upstream_write_seconds: Seconds = 300
    evidence_bytes: Count = 4 * MEBIBYTE
    evidence_seconds: Seconds = 5
    store_seconds: Seconds = 5
    # For each worker.
    in_flight: Count = 512


class Retention(Section, frozen=True):
    """For each tenant. Whichever bound is reached first applies."""

    ledger_days: Seconds = 30
    ledger_entries: Count = 250_000
    prompt_seconds: Seconds = 3600
    prompt_entries: Count = 10_000
    note_entries: Count = 1_000_000
    # The facts whose digests are remembered, so that a newer one is known outside a result.
    facts: Count = 250_000


class Slot(Section, frozen=True):
    """Something that has one value at a time, found by a metadata `key` or by a `pattern` in the text."""

    key: str | None = None
    # The metadata key of the value. Without it, the value is the whole text.
    value: str | None = None
    pattern: str | None = None

    def __post_init__(self) -> None:
        check_slot(self.key, self.value, self.pattern)


class Updates(Section, frozen=True):
    # Whether facts that fill no declared slot are read as English.
    guess: bool = True
    slots: dict[Name, Slot] = {}


class RedisSentinel(Section, frozen=True):
    """With this, the addresses in `redis_url` and `redis_nodes` are those of Sentinels."""

    master: str
    # The Sentinels' own credentials. Those in `redis_url` are the master's.
    username: str | None = None
    password_env: str | None = None


class Tls(Section, frozen=True):
    cert_file: str
    key_file: str


class DefaultLabels(Section, frozen=True):
    source_trust: Trust | None = None
    lifecycle_hint: Lifecycle | None = None
    evidence_requirement: Evidence | None = None
    scope: str | None = None


class ClientSettings(Section, frozen=True):
    key_env: str
    tenant: Name = DEFAULT_TENANT
    # If left out: the trust in `default_labels`, or else `known`.
    max_trust: Trust | None = None
    default_labels: DefaultLabels = field(default_factory=DefaultLabels)
    permissions: frozenset[Literal["read", "write", "delete", "unfiltered"]] = frozenset(
        {"read", "write", "delete"}
    )
    user: str | None = None
    agent: str | None = None
    team: str | None = None
    role: str | None = None


class TableSettings(Section, frozen=True):
    """Where a governed table, view or function of Postgres keeps its memories."""

    # A library's layout. What is given beside it wins.
    preset: Literal["langchain", "langchain_v2", "llamaindex", "mem0"] | None = None
    id: str | None = None
    # A column, or `column.key` for a text inside the metadata.
    text: str | None = None
    metadata: str | None = None
    # Further columns that never repeat the text.
    plain: tuple[str, ...] = ()
    # The table whose rows a view or a function shows, so that it shares their trust.
    of: str | None = None
    memory_kind: Kind | None = None


class UpstreamSettings(Section, frozen=True):
    kind: Literal["mem0", "pinecone", "zep", "pgvector"]
    url: str
    api_key_env: str | None = None
    enforcement: Literal["enforce", "shadow"] = "enforce"
    stored_labels: Literal["lower_only", "trusted"] = "lower_only"
    deliver_inspect: Literal["marked", "never"] = "marked"
    mode: Mode = "firewall"
    memory_kind: Kind | None = None
    fields: Fields = field(default_factory=Fields)
    # Whether a key that is bound to a user may have rows that name no owner.
    shared: bool = False
    # Whose clients may use it. Must be given once the clients are of several tenants.
    tenants: tuple[Name, ...] | None = None
    # Routes such as `POST /v1/summary/` that pass unjudged.
    allow_routes: tuple[str, ...] = ()
    # For Pinecone: an index's address, in place of the one that the control plane gives.
    hosts: dict[str, str] = {}
    confirm_bulk_delete: bool = False
    tombstone_seconds: Seconds = 900
    # For pgvector. With no `tables`, every table that has a vector column is governed.
    listen: str | None = None
    tables: dict[str, TableSettings] = {}
    functions: dict[str, TableSettings] = {}
    # Views and functions that may be used unjudged.
    allow: tuple[str, ...] = ()


class ResolverSettings(Section, frozen=True):
    """Exactly one of `folder`, `url` and `upstream` says where the evidence is."""

    folder: str | None = None
    url: str | None = None
    upstream: Name | None = None
    # What its pointers begin with. If left out: its `url`, or else its name and a colon.
    prefix: str | None = None
    api_key_env: str | None = None
    collection: str = ""
    source_trust: Trust = "known"
    shared: bool = False
    tenants: tuple[Name, ...] | None = None


class Settings(Section, frozen=True):
    listen: str = "127.0.0.1:8700"
    data_dir: str = ".memsieve"
    redis_url: str | None = None
    redis_password_env: str | None = None
    # More of a Cluster's nodes, or more Sentinels, as HOST:PORT.
    redis_nodes: tuple[str, ...] = ()
    redis_sentinel: RedisSentinel | None = None
    # How many replicas must have a write before it counts. If left out: one, while there is one.
    redis_replicas: Annotated[int, Meta(ge=0)] | None = None
    policy: str | None = None
    workers: Count = 1
    # A second port, for the probes and the metrics alone.
    monitoring_listen: str | None = None
    log_format: Literal["text", "json"] = "text"
    tls: Tls | None = None
    limits: Limits = field(default_factory=Limits)
    retention: Retention = field(default_factory=Retention)
    updates: Updates = field(default_factory=Updates)
    resolvers: dict[Name, ResolverSettings] = {}
    clients: dict[Name, ClientSettings] = {}
    upstreams: dict[Name, UpstreamSettings] = {}
