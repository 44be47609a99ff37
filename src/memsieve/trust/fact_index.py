"""The facts that were seen, so that a newer one is known when only the older one is retrieved.

Both tables are a fixed number of buckets of bounded depth: when one is full, its oldest entry goes.
"""

import secrets
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from itertools import islice
from math import ceil
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import replace

from memsieve.core.records import ScopeRecord, Sweep, filtered_name, scope_name
from memsieve.core.succession import RIVALS_A_KEY, Note, contradicts, is_newer
from memsieve.trust.records import SCOPES, Records, Table
from memsieve.trust.tombstones import Tombstones

NOTE_BUCKETS = 1 << 15
POSTING_BUCKETS = 1 << 16
_POSTINGS_A_NOTE = 4
_POSTINGS_A_KEY = 2 * RIVALS_A_KEY


class Posting(NamedTuple):
    key: str
    # Sorted by these two, the postings that matter most come first.
    rank: int
    age: float
    name: str


_NOTES = Table("facts", dict[str, Note])
_POSTINGS = Table("facts", list[Posting])
# Beside the records, so that a retrieval's one look-up can fetch them.
EPOCHS = Table("records", str)


class FactIndex:
    """A note's name, and each key, is a keyed digest."""

    def __init__(self, records: Records, most_notes: int) -> None:
        self._records = records
        self._depth = ceil(most_notes / NOTE_BUCKETS)

    async def notes(self, tenant: str, names: Collection[str]) -> dict[str, Note]:
        buckets = await self._records.read(tenant, _NOTES, list({_note_bucket(name) for name in names}))
        return {name: note for bucket in buckets for name, note in (bucket or {}).items() if name in names}

    async def learn(
        self, tenant: str, seen: Mapping[str, Note], changed: Mapping[str, Note | None]
    ) -> dict[str, dict[str, Note]]:
        """File the notes that `changed` from what is stored, and find what may displace each of `seen`.

        Filing comes first: of two rivals that are filed at once, at least one then finds the other.
        """
        if changed:
            await self._file(tenant, {name: seen[name] for name in changed})
        rivals, crowded = await self._rivals(tenant, seen)
        epochs = {old.epoch for old in changed.values() if old is not None and old.may_displace}
        for name in changed:
            note = seen[name]
            if note.may_displace and (
                name in crowded
                or any(is_newer(note, other) and contradicts(note, other) for other in rivals[name].values())
            ):
                epochs.add(note.epoch)
        # Tells every process that what it worked out for these owners no longer holds.
        await self._records.update(tenant, EPOCHS, dict.fromkeys(epochs, lambda _: secrets.token_hex(6)))

        found = {name: _successors(seen[name], rivals[name]) for name in seen}
        # A successor may have been reversed in its turn.
        successors = {name: note for group in found.values() for name, note in group.items()}
        further, _ = await self._rivals(tenant, {name: successors[name] for name in successors.keys() - seen})
        beyond = {
            name: found.get(name) or _successors(note, further.get(name, {}))
            for name, note in successors.items()
        }
        return {
            name: {**{key: one for successor in group for key, one in beyond[successor].items()}, **group}
            for name, group in found.items()
        }

    async def _file(self, tenant: str, notes: Mapping[str, Note]) -> None:
        note_buckets: dict[str, dict[str, Note]] = {}
        posting_buckets: dict[str, list[Posting]] = {}
        for name, note in notes.items():
            note_buckets.setdefault(_note_bucket(name), {})[name] = note
            rank = note.rank if note.may_displace else _POSTINGS_A_KEY
            for key in _keys(note, 0):
                posting = Posting(key, rank, -int(note.born_at or 0), name)
                posting_buckets.setdefault(_posting_bucket(key), []).append(posting)
        put_notes: dict[str, Callable[[dict[str, Note] | None], dict[str, Note] | None]] = {
            bucket: partial(_put_notes, new, self._depth) for bucket, new in note_buckets.items()
        }
        depth = max(self._depth * _POSTINGS_A_NOTE, _POSTINGS_A_KEY)
        put_postings: dict[str, Callable[[list[Posting] | None], list[Posting] | None]] = {
            bucket: partial(_put_postings, new, depth) for bucket, new in posting_buckets.items()
        }
        # A note without its postings would never be filed again, so it goes last.
        await self._records.update(tenant, _POSTINGS, put_postings)
        await self._records.update(tenant, _NOTES, put_notes)

    async def _rivals(
        self, tenant: str, notes: Mapping[str, Note]
    ) -> tuple[dict[str, dict[str, Note]], set[str]]:
        """For each note, those that share a key with it; and the notes that may have more such."""
        keys = {name: _keys(note, 1) for name, note in notes.items()}
        wanted = set().union(*keys.values())
        posted: dict[str, list[str]] = {}
        for bucket in await self._records.read(tenant, _POSTINGS, list(set(map(_posting_bucket, wanted)))):
            for posting in bucket or ():
                if posting.key in wanted:
                    posted.setdefault(posting.key, []).append(posting.name)
        others = {name for names in posted.values() for name in names} - notes.keys()
        known = {**await self.notes(tenant, others), **notes}
        rivals = {
            name: {
                other: known[other]
                for key in keys[name]
                for other in posted.get(key, ())
                if other in known and known[other].id != note.id
            }
            for name, note in notes.items()
        }
        full = {key for key, names in posted.items() if len(names) >= _POSTINGS_A_KEY}
        return rivals, {name for name in notes if not full.isdisjoint(keys[name])}


class ForgettingTombstones(Tombstones):
    """A note keeps no metadata, so it can't find a sweep that is filed under a metadata value."""

    async def sweep(self, tenant: str, upstream: str, sweep: Sweep) -> None:
        def mark(scope: ScopeRecord | None) -> ScopeRecord:
            scope = scope or ScopeRecord()
            return replace(scope, filtered_at=max(sweep.at, scope.filtered_at or 0))

        await super().sweep(tenant, upstream, sweep)
        if any(key.startswith("metadata.") for key in sweep.scope):
            name = filtered_name(scope_name(upstream, sweep.scope))
            await self._records.update(tenant, SCOPES, {name: mark})


def _successors(note: Note, rivals: Mapping[str, Note]) -> dict[str, Note]:
    newer = [
        (name, other)
        for name, other in rivals.items()
        if other.may_displace and other.witness in ("", note.witness) and is_newer(other, note)
    ]
    newer.sort(key=lambda item: (item[1].rank, -(item[1].born_at or 0)))
    return dict(islice(((name, other) for name, other in newer if contradicts(other, note)), RIVALS_A_KEY))


def _keys(note: Note, side: int) -> set[str]:
    return {pair[side] for statement in note.statements for pair in statement.filing()}


def _note_bucket(name: str) -> str:
    return f"n:{crc32(name.encode()) % NOTE_BUCKETS:x}"


def _posting_bucket(key: str) -> str:
    return f"p:{crc32(key.encode()) % POSTING_BUCKETS:x}"


def _put_notes(new: dict[str, Note], depth: int, bucket: dict[str, Note] | None) -> dict[str, Note] | None:
    kept = [(name, note) for name, note in (bucket or {}).items() if name not in new]
    kept += [(name, note) for name, note in new.items() if note.statements]
    return dict(kept[-depth:]) or None


def _put_postings(new: Iterable[Posting], depth: int, bucket: list[Posting] | None) -> list[Posting]:
    by_key: dict[str, dict[str, Posting]] = {}
    for posting in (*(bucket or ()), *new):
        # A key moves to the end when it is posted to.
        by_key[posting.key] = postings = by_key.pop(posting.key, {})
        postings[posting.name] = posting
    kept = [one for postings in by_key.values() for one in sorted(postings.values())[:_POSTINGS_A_KEY]]
    return kept[-depth:]
