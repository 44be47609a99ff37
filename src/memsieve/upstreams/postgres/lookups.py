"""Planning a session's statements, with the catalogue read on the session's own connection.

Only there are its search path, its temporary objects and its uncommitted DDL in force.
"""

from collections.abc import Callable

import msgspec

from memsieve.upstreams.postgres import planner, wire
from memsieve.upstreams.postgres.catalogue import LOOK_UP, Catalogue
from memsieve.upstreams.postgres.faults import Guard
from memsieve.upstreams.postgres.link import IDLE, READY, Answer, Link, Steps, drop
from memsieve.upstreams.postgres.plans import Plan
from memsieve.upstreams.postgres.syntax import Shape

_PLANS_KEPT = 2000


class Lookups:
    def __init__(self, link: Link, shared: Catalogue, clock: Callable[[], float]) -> None:
        # The shared one, unless this session sees what others don't.
        self.catalogue = shared
        self.reshaped = False
        self._has_temporaries = False
        self._shared = shared
        self._link = link
        self._clock = clock

    def known(self, shape: Shape) -> Plan | None:
        found = self.catalogue.plans.get(shape)
        return found[0] if found is not None and found[1] > self._clock() else None

    def plan(self, shape: Shape) -> Steps[Plan]:
        if (found := self.known(shape)) is not None:
            return found
        catalogue = self.catalogue
        until = yield from self._load(catalogue, shape)
        if doubtful := planner.doubtful_names(shape, catalogue):
            if not all(catalogue.relations(name) for name in doubtful):
                catalogue.forget(doubtful)
            catalogue = Catalogue(catalogue.settings)
            yield from self._load(catalogue, shape)
        found = planner.plan(shape, catalogue)
        if shape.is_small:
            if len(catalogue.plans) >= _PLANS_KEPT:
                catalogue.plans.clear()
            catalogue.plans[shape] = found, until
        return found

    def doubt(self, shape: Shape) -> None:
        """After a failure that a change of its tables may have caused."""
        self.catalogue.plans.pop(shape, None)
        self.catalogue.forget(node["relname"] for node in shape.relations)

    def note_change(self, sql: bytes = b"") -> None:
        """After DDL, or a rollback of it."""
        self.reshaped = True
        self._has_temporaries |= b"temp" in sql.lower()
        self.catalogue = Catalogue(self._shared.settings)

    def end_transaction(self) -> None:
        self.reshaped = False
        self._shared.clear()
        self.catalogue = Catalogue(self._shared.settings) if self._has_temporaries else self._shared

    def _load(self, catalogue: Catalogue, shape: Shape) -> Steps[float]:
        link, now, wanted = self._link, self._clock(), planner.names_in(shape)
        while True:
            missing, until = catalogue.survey(wanted, now)
            if not missing:
                return until
            answer: list[bytes] = []
            link.prepare(LOOK_UP, guard=Guard.NOTHING)
            link.run(wire.Bind(values=[msgspec.json.encode(missing)]), answer.append, Guard.NOTHING)
            yield from link.settle()
            catalogue.learn(missing, wire.read_cells(answer[0], 7, 1)[0][0] or b"", now)
            if link.status == IDLE and not link.busy:
                # VACUUM and its like must be the first in their transaction.
                link.send(wire.SYNC, Answer(READY, drop))
                yield from link.settle()
