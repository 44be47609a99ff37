"""What memsieve remembers. This is a stored format: add fields, never change them."""

from fnmatch import fnmatchcase

from msgspec import Struct

from memsieve.core.callers import name_of
from memsieve.core.model import NO_LABELS, Candidate, Labels

# The columns by which stores scope a bulk delete, the narrowest first.
SCOPE_COLUMNS = ("run_id", "user_id", "agent_id", "app_id")
ANY_VALUE = "*"
STANDING_NAME = "standing"

Scope = dict[str, str]


class Stored(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Provenance(Stored, frozen=True):
    """Where a text came from. It follows the text into any copy that is written back."""

    labels: Labels = NO_LABELS
    born_at: float | None = None
    expires_at: float | None = None
    writer: str | None = None
    source: str | None = None
    # Who spoke. Not every store keeps that.
    role: str | None = None
    valid_from: float | None = None


class Sighting(Stored, frozen=True):
    """The last delivery of a text."""

    memory_id: str
    provenance: Provenance


class Record(Stored, frozen=True):
    """Of one memory. `attested`, `approved` and `baseline` are bindings: they hold for one text and owner."""

    attested: str | None = None
    provenance: Provenance = Provenance()
    writer: str | None = None
    # When the text was written, and when anything of it last was.
    written_at: float | None = None
    touched_at: float | None = None
    user_id: str | None = None
    # When the store was found to have the text, if that was later.
    landed_at: float | None = None
    # The store's history still has this id's earlier texts: whether one was held back, and who wrote them.
    tainted_past: bool = False
    past_writers: frozenset[str] = frozenset()
    approved: str | None = None
    rejected: str | None = None
    baseline: str | None = None
    baseline_id: str | None = None
    deleted_at: float | None = None
    # The delete took with it the memories that this one had replaced.
    deleted_linked: bool = False


class Sweep(Stored, frozen=True):
    """The tombstone of a whole scope."""

    at: float
    scope: Scope = {}
    # `None` is every collection.
    collection: str | None = None

    def covers(self, candidate: Candidate) -> bool:
        if self.collection is not None and self.collection != candidate.collection:
            return False
        for key, wanted in self.scope.items():
            found = name_of(
                candidate.metadata.get(key.removeprefix("metadata."))
                if key.startswith("metadata.")
                else candidate.columns.get(key)
            )
            if found is None or (found != wanted and not (wanted == ANY_VALUE and key in SCOPE_COLUMNS)):
                return False
        return True


class Quarantine(Stored, frozen=True):
    """A restricted write whose rows aren't known yet. Any new, unattested row may be one of them."""

    write_id: str
    labels: Labels
    since: float
    until: float
    scope: Scope = {}
    # The window is around a date that the writer chose, and not around the write.
    backdated: bool = False

    def covers(self, candidate: Candidate, dated: float | None) -> bool:
        # The store may file a row under only some of the owners that the write named.
        return (dated is None or self.since <= dated <= self.until) and all(
            name_of(candidate.columns.get(column)) in (None, name) for column, name in self.scope.items()
        )


class ScopeRecord(Stored, frozen=True):
    """Of one owner, of a whole upstream, or of either's rows that have one metadata value."""

    sweeps: tuple[Sweep, ...] = ()
    quarantines: tuple[Quarantine, ...] = ()
    # Of a whole upstream: the metadata keys under whose values sweeps are filed.
    swept_keys: frozenset[str] = frozenset()
    # When some of its rows were last deleted by their metadata.
    filtered_at: float | None = None


class Revocation(Stored, frozen=True):
    """Everything that is given must match. `source` may hold `*`."""

    id: str
    upstream: str | None = None
    writer: str | None = None
    source: str | None = None
    since: float | None = None
    until: float | None = None

    def covers(
        self, upstream: str, record: Record, source: str | None, *dates: float | None, earlier: bool = False
    ) -> bool:
        """`source` and `dates` are what the row claims; the record's own count as well."""
        if self.upstream is not None and self.upstream != upstream:
            return False
        writers = (record.writer, record.provenance.writer, *(record.past_writers if earlier else ()))
        if self.writer is not None and self.writer not in writers:
            return False
        if self.source is not None:
            pattern = self.source.lower().replace("[", "[[]").replace("?", "[?]")
            sources = (source, record.provenance.source)
            if not any(one is not None and fnmatchcase(one.lower(), pattern) for one in sources):
                return False
        if self.since is None and self.until is None:
            return True
        return any(
            date is not None
            and (self.since is None or self.since <= date)
            and (self.until is None or date < self.until)
            for date in (record.written_at, *dates)
        )


class Standing(Stored, frozen=True):
    """The operator's standing orders: for a whole tenant, or for one memory id wherever it is found."""

    revocations: tuple[Revocation, ...] = ()
    baselines: frozenset[str] = frozenset()


NO_RECORD = Record()
NO_STANDING = Standing()


class Known(Struct, gc=False):
    """All that is on record of one candidate."""

    record: Record = NO_RECORD
    standing: Standing = NO_STANDING
    # Those that name this memory's id.
    revocations: tuple[Revocation, ...] = ()
    scopes: tuple[ScopeRecord, ...] = ()
    successor: Record = NO_RECORD
    # The facts that are true of its evidence, such as `source_changed`.
    flags: tuple[str, ...] = ()


def record_name(upstream: str, collection: str, memory_id: str) -> str:
    return f"m:{upstream}:{len(collection)}:{collection}:{memory_id}"


def revocation_name(memory_id: str) -> str:
    return f"r:{memory_id}"


def scope_name(upstream: str, scope: Scope) -> str:
    """Where a scope's record is filed: under its narrowest owner, or else under the upstream."""
    for column in SCOPE_COLUMNS:
        if scope.get(column, ANY_VALUE) != ANY_VALUE:
            return f"s:{upstream}:{column}:{scope[column]}"
    return f"s:{upstream}"


def filtered_name(scope_name: str) -> str:
    """Where a scope's `filtered_at` is filed, to be read only in an upstream that has such deletes."""
    return f"f:{scope_name}"


def valued_name(scope_name: str, key: str, value: str | None) -> str:
    """Re-indexing deletes by metadata without end, and a retrieval must read only its own sweeps."""
    return f"v:{len(scope_name)}:{scope_name}:{len(key)}:{key}:{value}"


def scope_of(candidate: Candidate) -> Scope:
    columns = candidate.columns
    return {key: name for key in SCOPE_COLUMNS if (name := name_of(columns.get(key))) is not None}
