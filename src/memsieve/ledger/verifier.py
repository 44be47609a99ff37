"""Judges a ledger that is fed to it in order: from a store or from an export, with no I/O of its own."""

from collections import defaultdict, deque
from collections.abc import Callable
from heapq import heappop, heappush

from msgspec import Struct

from memsieve.core.chain import Link, Linker, Stored
from memsieve.ledger.reports import Damage, Finding, Report
from memsieve.stores.checkpoints import MARK_BYTES, SPAN, Checkpoint, Head, Tally

_SHOWN = 200
# Oddities wait for the end, when more is known of them. Past this many, they are judged at once.
_HELD = 5000


class _Gap(Struct):
    """Places in a writer's chain, `first` to `last`, at which no entry has been seen."""

    first: int
    last: int
    # The trace ids on either side.
    before: str | None
    after: str | None
    position: str | None = None


class Verifier:
    def __init__(self, tenant: str, linker: Linker, is_trusted: Callable[[Checkpoint], bool]) -> None:
        self._tenant = tenant
        self._linker = linker
        self._is_trusted = is_trusted
        self._tally = Tally(Checkpoint(tenant))
        self._floor = self._signed = self._saved = self._seen = self._problems = self._held = 0
        # How far checkpoints have matched, and how many entries a trim then passed before any could.
        self._matched = self._passed_over = 0
        self._due: list[tuple[int, int, Checkpoint]] = []
        self._promised: dict[str, Head] = {}
        self._recent: deque[tuple[str, bytes]] = deque(maxlen=SPAN)
        self._gaps: defaultdict[str, list[_Gap]] = defaultdict(list)
        self._forged: list[tuple[Link, str, bytes]] = []
        # Any other damage upsets the order too, so this is told only if it is all there is.
        self._disorder: Finding | None = None
        self._findings: list[Finding] = []
        self._notes: list[str] = []

    def find(
        self, kind: Damage, message: str, trace_id: str | None = None, position: str | None = None
    ) -> None:
        self._problems += 1
        if len(self._findings) < _SHOWN:
            self._findings.append(Finding(kind, message, trace_id, position))

    def checkpoint(self, checkpoint: Checkpoint, *, saved: bool = False) -> None:
        """Take a checkpoint, at any time before the entries that it ends with."""
        if checkpoint.tenant != self._tenant or not self._is_trusted(checkpoint):
            whose = "the saved checkpoint" if saved else f"the checkpoint at entry {checkpoint.entries:,}"
            self.find(
                "checkpoint", f"{whose} is not signed by a known key (it names key {checkpoint.key_number})"
            )
            return
        if checkpoint.purpose == "trim" and not saved:
            if checkpoint.entries < self._tally.entries:
                self.find("inserted", f"the ledger begins again after entry {checkpoint.entries:,}")
            elif self._seen:
                self._notes.append(
                    "retention overtook the reading, so the entries it dropped were not checked"
                )
            self._passed_over += self._tally.entries - self._matched
            self._tally = Tally(checkpoint)
            self._floor = self._matched = checkpoint.entries
            self._recent.clear()
        else:
            if saved:
                self._saved = checkpoint.entries
            else:
                self._signed = max(self._signed, checkpoint.entries)
            heappush(self._due, (checkpoint.entries, id(checkpoint), checkpoint))
            for writer, head in checkpoint.writers.items():
                if writer not in self._promised or self._promised[writer].seq < head.seq:
                    self._promised[writer] = head
        self._compare()

    def entry(self, stored: Stored) -> None:
        self._seen += 1
        link, tally = self._linker.read(stored), self._tally
        if link is None or not link.authentic:
            self._hold_forged(link, stored)
            return
        head = tally.writers.get(link.writer)
        step = tally.step(link)
        if step < 1:
            self._place_late(link, stored)
            return
        if step > 1:
            gap = _Gap(
                link.seq - step + 1, link.seq - 1, head.trace_id if head else None, _text(stored.trace_id)
            )
            gap.position = stored.position
            self._hold_gap(link.writer, gap)
        elif head and head.hash.encode() != link.previous:
            self.find(
                "edited", f"entry {head.trace_id} is not the one that its successor follows", head.trace_id
            )
        tally.add(link, stored.trace_id)
        self._recent.append((stored.position, stored.trace_id))
        if self._due and self._due[0][0] <= tally.entries:
            self._compare()

    def stray(self, stored: Stored) -> None:
        trace_id = _text(stored.trace_id)
        self.find("inserted", f"entry {trace_id} stands before the ledger's start", trace_id, stored.position)

    def finish(self, *, all_signed: bool = False) -> Report:
        """With `all_signed`, an entry that no checkpoint signs is damage."""
        self._add_cut_tails()
        for link, position, raw_id in self._forged:
            self._judge_forged(link, position, raw_id)
        for writer, gaps in self._gaps.items():
            for gap in gaps:
                self._judge_gap(writer, gap)
        signed = max(self._signed, self._floor)
        if self._saved > signed:
            message = (
                f"the saved checkpoint signs {self._saved:,} entries, and the ledger's own only {signed:,}"
            )
            self.find("rollback", f"{message}: it was put back to an earlier state")
        if 0 < self._saved < self._floor:
            self._notes.append("retention has dropped every entry that the saved checkpoint covers")
        unsigned = max(0, self._tally.entries - signed)
        if not self._problems:
            if found := self._disorder:
                self.find(found.kind, found.message, found.trace_id, found.position)
            elif self._due:
                self.find(
                    "removed", f"{max(self._due)[0] - self._tally.entries:,} signed entries are missing"
                )
            elif all_signed and (unproven := self._passed_over + self._tally.entries - self._matched):
                self.find("inserted", f"no checkpoint signs {unproven:,} of the entries")
        return Report(
            self._tenant,
            not self._problems,
            self._seen,
            self._floor,
            unsigned,
            self._problems,
            self._findings,
            self._notes,
        )

    def _compare(self) -> None:
        tally = self._tally
        while self._due and self._due[0][0] <= tally.entries:
            entries, _, checkpoint = heappop(self._due)
            if entries == tally.entries and checkpoint.order == tally.order:
                self._matched = entries
            elif entries == tally.entries and not self._disorder:
                self._disorder = self._locate(checkpoint)

    def _locate(self, checkpoint: Checkpoint) -> Finding:
        count = min(len(self._recent), len(checkpoint.marks) // MARK_BYTES)
        signed, found = (_last_marks(marks, count) for marks in (checkpoint.marks, bytes(self._tally.marks)))
        for index in range(count):
            if signed[index] != found[index]:
                position, trace_id = self._recent[index - count]
                kind: Damage = "edited"
                if found[index] in signed[index:]:
                    kind = "reordered"
                elif signed[index] in found[index:]:
                    kind = "inserted"
                message = f"entry {_text(trace_id)} stands where a checkpoint signs another"
                return Finding(kind, message, _text(trace_id), position)
        return Finding(
            "checkpoint", f"the first {checkpoint.entries:,} entries are not those that were signed"
        )

    def _hold_forged(self, link: Link | None, stored: Stored) -> None:
        self._held += 1
        if link is not None and self._held <= _HELD:
            self._forged.append((link, stored.position, stored.trace_id[:64]))
        else:
            trace_id = _text(stored.trace_id)
            self.find("inserted", f"entry {trace_id} was not written by memsieve", trace_id, stored.position)

    def _hold_gap(self, writer: str, gap: _Gap) -> None:
        self._held += 1
        if self._held <= _HELD:
            self._gaps[writer].append(gap)
        else:
            self._judge_gap(writer, gap)

    def _fill(self, link: Link, trace_id: str) -> _Gap | None:
        """Take a link's place out of the gap that it falls in."""
        gaps = self._gaps.get(link.writer, [])
        for index, gap in enumerate(gaps):
            if gap.first <= link.seq <= gap.last:
                parts = (
                    _Gap(gap.first, link.seq - 1, gap.before, trace_id, gap.position),
                    _Gap(link.seq + 1, gap.last, trace_id, gap.after, gap.position),
                )
                gaps[index : index + 1] = [part for part in parts if part.first <= part.last]
                return gap
        return None

    def _place_late(self, link: Link, stored: Stored) -> None:
        trace_id = _text(stored.trace_id)
        if self._fill(link, trace_id):
            later = self._tally.writers[link.writer].trace_id
            message = f"entry {trace_id} stands after entry {later}, which was written later"
            self.find("reordered", message, trace_id, stored.position)
        else:
            message = f"entry {trace_id} repeats place {link.seq} of writer {link.writer}"
            self.find("inserted", message, trace_id, stored.position)

    def _add_cut_tails(self) -> None:
        for writer, promised in self._promised.items():
            head = self._tally.writers.get(writer)
            if head is None and promised.number > self._floor:
                self._gaps[writer].append(_Gap(1, promised.seq, None, None))
            elif head is not None and head.seq < promised.seq:
                self._gaps[writer].append(_Gap(head.seq + 1, promised.seq, head.trace_id, None))

    def _judge_forged(self, link: Link, position: str, raw_id: bytes) -> None:
        trace_id = _text(raw_id)
        # With no gap to fill, it may yet be the last of its chain, which nothing follows.
        if self._fill(link, trace_id) or self._tally.step(link) > 0:
            self.find("edited", f"entry {trace_id} is not as it was written", trace_id, position)
        else:
            self.find("inserted", f"entry {trace_id} was not written by memsieve", trace_id, position)

    def _judge_gap(self, writer: str, gap: _Gap) -> None:
        count = gap.last - gap.first + 1
        what = f"entry {gap.first} of writer {writer} is"
        if count > 1:
            what = f"entries {gap.first} to {gap.last} of writer {writer} are"
        if gap.after is not None:
            where = f"between {gap.before} and {gap.after}" if gap.before else f"before {gap.after}"
            self.find("removed", f"{what} missing, {where}", gap.after, gap.position)
        else:
            last = self._promised[writer].trace_id
            kind: Damage = "cut" if gap.before else "missing_writer"
            self.find(kind, f"{what} missing; a checkpoint signs them up to {last}", last)


def _text(trace_id: bytes) -> str:
    return trace_id[:64].decode(errors="replace") or "(no trace id)"


def _last_marks(marks: bytes, count: int) -> list[bytes]:
    start = len(marks) - count * MARK_BYTES
    return [marks[at : at + MARK_BYTES] for at in range(start, len(marks), MARK_BYTES)]
