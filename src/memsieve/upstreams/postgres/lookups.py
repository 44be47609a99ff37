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
_VARIANTS_KEPT = 100
# Far cheaper than a look-up.
_RESOLVE = b"""SELECT pg_catalog.json_object_agg(
        name, pg_catalog.to_regclass(pg_catalog.quote_ident(name))::pg_catalog.oid)
    FROM pg_catalog.json_array_elements_text($1::pg_catalog.json) name"""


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
            if planner.are_ambiguous(doubtful, shape, catalogue):
                catalogue = yield from self._variant(catalogue, doubtful)
                if (known := catalogue.plans.get(shape)) and known[1] > self._clock():
                    return known[0]
            else:
                if not all(catalogue.relations(name) for name in doubtful):
                    catalogue.forget(doubtful)
                catalogue = Catalogue(catalogue.settings)
            until = yield from self._load(catalogue, shape)
        found = planner.plan(shape, catalogue)
        if shape.is_small:
            if len(catalogue.plans) >= _PLANS_KEPT:
                catalogue.plans.clear()
            catalogue.plans[shape] = found, until
        return found

    def doubt(self, shape: Shape) -> None:
        """After a failure that a change of its tables may have caused."""
        self.catalogue.plans.pop(shape, None)
        self.catalogue.variants.clear()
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

    def _variant(self, catalogue: Catalogue, names: list[str]) -> Steps[Catalogue]:
        meant = yield from self._ask(_RESOLVE, sorted(names))
        if meant not in catalogue.variants and len(catalogue.variants) >= _VARIANTS_KEPT:
            catalogue.variants.clear()
        return catalogue.variants.setdefault(meant, Catalogue(catalogue.settings))

    def _load(self, catalogue: Catalogue, shape: Shape) -> Steps[float]:
        now, wanted = self._clock(), planner.names_in(shape)
        while True:
            missing, until = catalogue.survey(wanted, now)
            if not missing:
                return until
            catalogue.learn(missing, (yield from self._ask(LOOK_UP, missing)), now)

    def _ask(self, sql: bytes, names: list[str]) -> Steps[bytes]:
        link, answer = self._link, list[bytes]()
        link.prepare(sql, guard=Guard.NOTHING)
        link.run(wire.Bind(values=[msgspec.json.encode(names)]), answer.append, Guard.NOTHING)
        yield from link.settle()
        if link.status == IDLE and not link.busy:
            # VACUUM and its like must be the first in their transaction.
            link.send(wire.SYNC, Answer(READY, drop))
            yield from link.settle()
        return wire.read_cells(answer[0], 7, 1)[0][0] or b""
