"""Finding the facts of a retrieval that are superseded, in conflict, or hang on a day long past.

What each process works out for a memory is kept with the epoch of its owner, which the retrieval's one
look-up fetches. Only a memory that is new to the process, or a new epoch, sends it to the index.
"""

import asyncio
from collections.abc import Callable, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from memsieve.core.callers import Caller
from memsieve.core.claims import Claims
from memsieve.core.facts import Terms, weigh
from memsieve.core.judge import delivery_of
from memsieve.core.model import Candidate, Judgement
from memsieve.core.policy import Decide
from memsieve.core.records import Known
from memsieve.core.succession import (
    Note,
    Objection,
    is_in_good_standing,
    may_displace,
    object_to,
    rank_of,
    settle,
)
from memsieve.outdating.notes import Notebook, Sighted, Space
from memsieve.outdating.readings import WEIGHT_KEPT, Reading, Readings, circle_of, owner_of
from memsieve.trust.records import Records

# The index drops entries unannounced, so what was worked out from it is worked out again now and then.
_RENEW_SECONDS = 600
# Then other requests get a turn.
_READ_AT_ONCE = 50
# An outcome takes as much memory as a reading for each so many notes in it.
_NOTES_A_READING = 50

Row = tuple[Candidate, Claims]
# A position, its judgement, and all of the row that bears on its note.
Unseen = tuple[int, Judgement, tuple[object, ...]]
# Judges the rows from a position on, until so many can be delivered.
Judge = Callable[[int, int | None], list[Judgement]]


class Seen(Struct, gc=False):
    """A memory as this process last saw it."""

    state: tuple[object, ...]
    reading: Reading
    note: Note
    # Empty if it isn't remembered in the store.
    epoch: str = ""
    epoch_value: bytes | None = None
    successors: Sequence[Note] = ()


class Recall(Struct, gc=False):
    """One retrieval's share of the work."""

    space: Space
    caller: Caller
    terms: Terms
    rows: Sequence[Row]
    seen: list[Seen | None]
    # To be fetched with the candidates' records: epochs, and the records of known successors.
    epochs: dict[str, bytes | None]
    outsiders: list[Note]
    now: float

    def rows_to_look_up(self) -> Sequence[Row]:
        return [*self.rows, *(note.row() for note in self.outsiders)] if self.outsiders else self.rows


class Outdating:
    def __init__(self, notebook: Notebook, readings: Readings, records: Records) -> None:
        self._notebook = notebook
        self._readings = readings
        self._records = records
        self._seen: dict[Space, dict[tuple[str, str | None], Seen]] = {}
        self._outcomes: dict[tuple[int, ...], tuple[list[Note], dict[int, Objection]]] = {}
        self._count = 0
        self._renew_at = 0.0

    def recall(self, caller: Caller, terms: Terms, rows: Sequence[Row], told: bool, now: float) -> Recall:
        """`told` is whether the caller supplied the candidates itself."""
        if now > self._renew_at or self._count > 2 * WEIGHT_KEPT:
            self._seen, self._outcomes, self._count, self._renew_at = {}, {}, 0, now + _RENEW_SECONDS
        client = caller.client
        if told:
            space = Space(client.tenant, terms.upstream, client.name, caller.user_id, caller.namespace)
        else:
            space = Space(client.tenant, terms.upstream)
        get = self._seen.get(space, {}).get
        seen = [get((candidate.id, claims.user_id)) for candidate, claims in rows]
        owners = {claims.user_id or claims.agent_id for candidate, claims in rows if candidate.kind == "fact"}
        epochs = dict.fromkeys(filter(None, [self._notebook.epoch_of(space, owner) for owner in owners]))
        return Recall(space, caller, terms, rows, seen, epochs, _successors(seen), now)

    async def review(
        self, recall: Recall, known: list[Known], judge: Judge, decide: Decide, search: bool, want: int | None
    ) -> list[Judgement]:
        """Judge the rows. `known` is of the rows, then of the outsiders."""
        judgements = judge(0, want)
        if await self._object(recall, known, judgements, judge, decide, search) and want is not None:
            # Some can no longer be delivered, so the spare rows come into play.
            judgements = judge(0, None)
            await self._object(recall, known, judgements, judge, decide, search)
            delivered = [at for at, one in enumerate(judgements) if one.delivered != "none"]
            return judgements[: delivered[want - 1] + 1] if 0 < want <= len(delivered) else judgements
        return judgements

    async def _object(
        self,
        recall: Recall,
        known: list[Known],
        judgements: list[Judgement],
        judge: Judge,
        decide: Decide,
        search: bool,
    ) -> bool:
        """Revise the judgements, and say whether any lost its delivery."""
        count = len(judgements)
        unseen = self._unseen(recall, judgements, 0)
        if any(
            one is None and row[0].kind == "fact"
            for one, row in zip(recall.seen[count:], recall.rows[count:], strict=True)
        ):
            unseen += self._unseen(recall, judge(count, None), count)
        if unseen:
            await self._learn(recall, known, unseen)

        members = recall.seen[:count]
        revised = [
            judgement
            for judgement, seen in zip(judgements, members, strict=True)
            if seen is not None
            and (days := seen.reading.shelf_life_days) is not None
            and (judgement.facts.age_days or 0) > days
        ]
        for judgement in revised:
            judgement.facts.stale_date = True
        objections = self._objections(recall, known, members)
        lost = False
        for judgement, objection in chain(
            ((one, None) for one in revised), ((judgements[at], one) for at, one in objections)
        ):
            was = judgement.delivered
            object_to(judgement, objection, decide)
            judgement.delivered = delivery_of(judgement, recall.terms, search)
            lost |= judgement.delivered == "none" != was
        return lost

    def _unseen(self, recall: Recall, judgements: list[Judgement], start: int) -> list[Unseen]:
        """Those that are new to this process, or have changed, or whose owner's other facts have."""
        unseen: list[Unseen] = []
        rows, all_seen, epochs, keyed = recall.rows, recall.seen, recall.epochs, self._readings.keyed
        for at, judgement in enumerate(judgements, start):
            candidate, claims = rows[at]
            facts, seen = judgement.facts, all_seen[at]
            if candidate.kind != "fact" or candidate.earlier or facts.wrong_owner or facts.too_long:
                all_seen[at] = None
                continue
            state = (
                judgement.binding,
                judgement.born_at,
                judgement.expires_at,
                judgement.delivered == "full" or may_displace(judgement),
                facts.source_trust,
                facts.approved,
                claims.changed_at,
                (claims.namespace, facts.scope) if claims.user_id else circle_of(candidate, claims),
                keyed and self._readings.declared(candidate),
            )
            if seen is None or seen.state != state or seen.epoch_value != epochs.get(seen.epoch):
                unseen.append((at, judgement, state))
        return unseen

    async def _learn(self, recall: Recall, known: list[Known], unseen: list[Unseen]) -> None:
        space, notebook, rows = recall.space, self._notebook, recall.rows
        fresh, sighted = [], []
        for at, judgement, state in unseen:
            candidate, claims = rows[at]
            owner = owner_of(claims) or (f"asker:{space.user_id}" if space.user_id else "")
            circle = f"{space.upstream}\0{owner}\0{circle_of(candidate, claims)}"
            if space.namespace and not space.upstream:
                circle += f"\0{space.namespace}"
            reading = self._readings.read(
                candidate.text, judgement.digest, circle, self._readings.declared(candidate)
            )
            note = notebook.note_of(
                space, judgement, claims, known[at], reading, may_displace(judgement), recall.now
            )
            seen, name = Seen(state, reading, note), ""
            # A store's rows that name nobody may have owners in a field that isn't mapped.
            placed = owner or note.scope or space.witness or recall.terms.shared
            if placed and note.epoch and judgement.born_at is not None and not judgement.facts.repeated_id:
                seen.epoch, seen.epoch_value = note.epoch, recall.epochs[note.epoch]
                name = notebook.name_of(space, note, circle)
                sighted.append(Sighted(name, note, known[at]))
            fresh.append((at, seen, name))
            if not len(fresh) % _READ_AT_ONCE:
                await asyncio.sleep(0)
        learnt = await notebook.learn(space.tenant, sighted) if sighted else {}

        kept = self._seen.setdefault(space, {})
        self._count += sum([seen.reading.weight for _, seen, _ in fresh])
        for at, seen, name in fresh:
            if name:
                seen.note, seen.successors = learnt[name]
            recall.seen[at] = kept[rows[at][0].id, rows[at][1].user_id] = seen
        outsiders = _successors(recall.seen)
        if outsiders != recall.outsiders:
            recall.outsiders = outsiders
            known[len(rows) :] = await self._records.look_up(
                space.tenant, space.upstream, [note.row() for note in outsiders]
            )

    def _objections(
        self, recall: Recall, known: list[Known], members: list[Seen | None]
    ) -> list[tuple[int, Objection]]:
        filed: set[str] = set()
        contested: set[str] = set()
        others: list[Note] = []
        for seen in members:
            if seen is not None:
                reading = seen.reading
                if not filed.isdisjoint(reading.rival_keys):
                    contested |= filed & reading.rival_keys
                filed |= reading.keys
                others += seen.successors
        if not contested and not others:
            return []
        involved = {
            at: seen.note
            for at, seen in enumerate(members)
            if seen is not None
            and (
                seen.successors
                or not contested.isdisjoint(seen.reading.keys)
                or not contested.isdisjoint(seen.reading.rival_keys)
            )
        }
        notes = list(involved.values())
        if others:
            notes += self._still_standing(recall, known, members, others, involved)
        key = tuple(map(id, notes))
        if key not in self._outcomes:
            self._count += 1 + len(notes) // _NOTES_A_READING
            # The notes are kept too, or their identities could pass to others.
            self._outcomes[key] = notes, settle(notes)
        outcome = self._outcomes[key][1]
        return [(at, outcome[position]) for position, at in enumerate(involved) if position in outcome]

    def _still_standing(
        self,
        recall: Recall,
        known: list[Known],
        members: list[Seen | None],
        successors: list[Note],
        involved: dict[int, Note],
    ) -> list[Note]:
        """The successors that aren't involved already: as judged just now, or else by their records."""
        wanted = {note.id for note in successors} - {note.id for note in involved.values()}
        standing = [seen.note for seen in members if seen is not None and seen.note.id in wanted]
        wanted -= {candidate.id for candidate, _ in recall.rows[: len(members)]}
        for note, one in zip(recall.outsiders, known[len(recall.rows) :], strict=True):
            if note.id in wanted and not note.is_gone(one):
                facts = weigh(*note.row(), note.binding, one, recall.caller, recall.terms, recall.now)[0]
                if is_in_good_standing(facts):
                    standing.append(
                        note if rank_of(facts) == note.rank else replace(note, rank=rank_of(facts))
                    )
        return standing


def _successors(seen: Sequence[Seen | None]) -> list[Note]:
    found = {(note.id, note.witness): note for one in seen if one is not None for note in one.successors}
    return list(found.values())
