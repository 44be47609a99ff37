"""Running a governed write: its values lose their markers, and what it stored is noted for the commit."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

import msgspec
from msgspec import Raw

from memsieve.core.callers import Caller
from memsieve.core.claims import read_claims
from memsieve.core.errors import LimitError
from memsieve.core.markers import REASON_KEY, VERDICT_KEY, holds_marker, unmark, without_verdict_keys
from memsieve.core.model import Candidate
from memsieve.firewall import Inquiry
from memsieve.trust.attestations import Draft
from memsieve.trust.commits import Amended, Change, Deleted, NewText
from memsieve.upstreams.postgres import wire
from memsieve.upstreams.postgres.changing import UNSEEN
from memsieve.upstreams.postgres.desk import Desk
from memsieve.upstreams.postgres.faults import refusal
from memsieve.upstreams.postgres.link import EXECUTED, Answer, Link, Steps
from memsieve.upstreams.postgres.portals import BATCH_ROWS, Inflow, Portal
from memsieve.upstreams.postgres.reads import hand_out
from memsieve.upstreams.postgres.rows import JSONB_VERSION, OBJECT
from memsieve.upstreams.postgres.sources import Source
from memsieve.upstreams.postgres.transaction import Transaction
from memsieve.upstreams.postgres.wire import Cell

_EARLIER = msgspec.json.Decoder(list[str | None])
_INSPECT = b'"inspect_before_use"'


class Writes:
    def __init__(self, link: Link, desk: Desk, transaction: Transaction) -> None:
        self._link = link
        self._desk = desk
        self._transaction = transaction

    def rewrite(self, portal: Portal) -> bytes:
        """The statement to run. The portal's parameters are cleaned as well."""
        output, writing, statement = portal.plan.output, portal.plan.writing, portal.statement
        assert output is not None
        assert writing is not None
        if self._desk.is_shadow:
            return output.template % statement.literals
        literals, values = list(statement.literals), list(portal.bind.values)
        clean_text = partial(_clean_text, portal.marked)
        clean_object = partial(_clean_object, portal.verdicts, clean_text, output.source.text_key)
        for nodes, clean in ((writing.texts, clean_text), (writing.objects, clean_object)):
            for node in nodes:
                given = statement.text_of(node, portal.bind)
                if given is None or (cleaned := clean(given)) == given:
                    continue
                if (index := statement.literal_index(node)) is not None:
                    literals[index] = b"'%b'" % cleaned.replace("'", "''").encode()
                elif "ParamRef" in node:
                    values[node["ParamRef"]["number"] - 1] = cleaned.encode()
        portal.bind = portal.bind._replace(values=values)
        return output.template % tuple(literals)

    def execute(self, portal: Portal, most: int) -> Steps[None]:
        if portal.ready is None:
            yield from self._run(portal)
        hand_out(self._link, portal, most)

    def _run(self, portal: Portal) -> Steps[None]:
        """Any error from here fails the statement, and so undoes what the server has done."""
        link, desk, inflow = self._link, self._desk, Inflow(self._link)
        link.send(wire.execute(portal.name), Answer(EXECUTED, inflow, portal.plan.guard))
        returned: deque[bytes] = deque()
        size, first = 0, len(self._transaction.changes)
        with inflow.flowing():
            while rows := (yield from inflow.batch(min(BATCH_ROWS, desk.limits.candidates))):
                shown = yield from self._note(portal, rows)
                returned += shown
                size += sum(map(len, shown))
                if size > desk.limits.reply_bytes:
                    raise LimitError("RETURNING gives more than `limits.reply_bytes`; return fewer columns")
        changes = self._transaction.changes[first:]
        if len(changes) > 1 and isinstance(changes[0], Deleted) and desk.confirms_bulk_deletes:
            memory_ids = sorted(change.memory_id for change in changes if isinstance(change, Deleted))
            yield desk.confirm(f"DELETE {changes[0].collection}", {"memory_ids": memory_ids})
        portal.ready, portal.completion = returned, inflow.end

    def _note(self, portal: Portal, rows: list[bytes]) -> Steps[list[bytes]]:
        """Add to the transaction's changes, and give the rows as RETURNING may show them."""
        desk, result, writing = self._desk, portal.result(), portal.plan.writing
        assert writing is not None
        source, parts = result.source, list(map(result.split, rows))
        inquiry = desk.inquiry(writing.verb, source, parts[0][1][-1])
        candidates = [source.candidate(cells, desk.limits.nesting) for _, cells in parts]
        earlier = [_earlier(source, cells[-2], desk.limits.nesting) for _, cells in parts]
        found = [
            self._change(portal, source, inquiry.caller, row, before, cells)
            for row, before, (_, cells) in zip(candidates, earlier, parts, strict=True)
        ]
        if portal.verdicts:
            yield from self._check_whole(portal, inquiry, candidates, earlier)
        yield from self._transaction.add(found, sum(map(len, rows)))
        if not result.width:
            return []
        shown: list[bytes | None] = [
            result.whole(row, end) for row, (end, _) in zip(rows, parts, strict=True)
        ]
        # A writer may see again what it has just sent. Any other text is being read.
        stored = [at for at, one in enumerate(found) if not (isinstance(one, NewText) and one.supplied)]
        if stored and portal.plan.output and any(role.holds != "free" for role in portal.plan.output.roles):
            desk.require("read")
            yield from self._transaction.stage()
            judgements = yield desk.govern(inquiry, [candidates[at] for at in stored], None, True)
            self._link.to_client.append(desk.trace_status)
            for at, judgement in zip(stored, judgements, strict=True):
                if judgement.delivered != "full":
                    shown[at] = None if judgement.delivered == "none" else result.shown(rows[at], judgement)
        return [row for row in shown if row is not None]

    def _check_whole(
        self, portal: Portal, inquiry: Inquiry, rows: list[Candidate], earlier: list[Candidate | None]
    ) -> Steps[None]:
        """A withheld row shows only a part of its metadata, which must not replace the whole."""
        shrunk = [
            before
            for row, before in zip(rows, earlier, strict=True)
            if before is not None and before.text == row.text and before.metadata.keys() - row.metadata.keys()
        ]
        if shrunk and (portal.verdicts != {_INSPECT} or (yield self._desk.withholds(inquiry, shrunk))):
            raise refusal(
                "this metadata was read from a withheld row, and would replace the keys that weren't shown",
                "Change keys in place, as in `metadata = metadata || '{...}'`.",
            )

    def _change(
        self,
        portal: Portal,
        source: Source,
        caller: Caller,
        row: Candidate,
        earlier: Candidate | None,
        cells: list[Cell],
    ) -> Change | NewText:
        desk, writing = self._desk, portal.plan.writing
        assert writing is not None
        fields, nesting = desk.terms.fields, desk.limits.nesting
        claims = read_claims(row, fields)
        desk.require_own(caller, claims)
        if writing.verb == "DELETE":
            return Deleted(source.collection, row.id)
        if earlier is not None:
            desk.require_own(caller, before := read_claims(earlier, fields))
        if not desk.is_shadow:
            _check_clean(row, earlier, desk.limits.text_chars)
        if earlier is not None and earlier.text == row.text:
            return Amended(source.collection, row.id, before, claims, source.text in writing.updated)
        inserted = cells[-2] is None and writing.verb == "INSERT"
        supplied = writing.inserted if inserted else writing.updated
        if cells[-2] == UNSEEN:
            supplied &= writing.inserted
        # Labels that were in the row already are the store's word, and not this writer's.
        own = [cell if name in supplied else None for name, cell in zip(source.fetched, cells, strict=False)]
        said = claims if own[2:] == cells[2:-2] else read_claims(source.candidate(own, nesting), fields)
        had_marker = row.text in portal.marked or holds_marker(row.text)
        return NewText(Draft(row, said, claims, had_marker), source.text in supplied, inserted, time.time())


def _earlier(source: Source, cell: Cell, nesting: int) -> Candidate | None:
    if cell is None or cell == UNSEEN:
        return None
    return source.candidate([one.encode() if one else None for one in _EARLIER.decode(cell)], nesting)


def _clean_text(marked: set[str], text: str) -> str:
    cleaned, had_marker = unmark(text, overwrites=False)
    if had_marker:
        marked.add(cleaned)
    return cleaned


def _clean_object(
    verdicts: set[bytes], clean_text: Callable[[str], str], text_key: str | None, given: str
) -> str:
    if "memsieve_" not in given and not (text_key and "[" in given):
        return given
    prefix = JSONB_VERSION.decode() if given.startswith(JSONB_VERSION.decode()) else ""
    try:
        stored = OBJECT.decode(given[len(prefix) :])
        text = msgspec.json.decode(stored[text_key]) if text_key in stored else None
    except (msgspec.DecodeError, RecursionError):
        return given
    if VERDICT_KEY in stored:
        verdicts.add(bytes(stored[VERDICT_KEY]))
    cleaned = without_verdict_keys(stored)
    if text_key and isinstance(text, str) and (unmarked := clean_text(text)) != text:
        cleaned[text_key] = Raw(msgspec.json.encode(unmarked))
    return given if cleaned == stored else prefix + msgspec.json.encode(cleaned).decode()


def _check_clean(row: Candidate, earlier: Candidate | None, most: int) -> None:
    """Of what was stored, for values that came by a way that `rewrite` can't follow."""
    gained = {VERDICT_KEY, REASON_KEY} & row.metadata.keys() - (earlier.metadata.keys() if earlier else set())
    is_new = earlier is None or earlier.text != row.text
    if is_new and len(row.text) > most:
        raise LimitError(f"a text is longer than the {most:,} characters of `limits.text_chars`")
    if gained or (is_new and unmark(row.text, overwrites=earlier is not None)[0] != row.text):
        raise refusal(
            "this write would store memsieve's own marker or keys",
            "Take them out, or send the text and the metadata as plain constants or parameters.",
        )
