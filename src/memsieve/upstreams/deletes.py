"""Deletes: held to the caller's own owners, confirmed if need be, forwarded, and remembered."""

import time

from msgspec.structs import replace

from memsieve.upstreams.changes import Changes, after_the_fact, is_restricted
from memsieve.upstreams.exchange import Exchange
from memsieve.upstreams.messages import Reply
from memsieve.upstreams.routes import Delete, Removal


class Deletes(Changes):
    async def delete(self, exchange: Exchange, route: Delete) -> Reply:
        upstream, tenant = self._upstream, exchange.client.tenant
        removal, caller = route.removal(exchange.asked), exchange.caller()
        if removal.selection is not None:
            rows, are_all = await self._selected(exchange, removal.selection, removal.collection)
            is_covered = are_all and not exchange.api.lags
            removal = removal._replace(memory_ids=list(rows), sweep=None if is_covered else removal.sweep)
        elif removal.sweep is not None:
            self._check_scope(caller, removal.owners or removal.sweep.scope)
        elif is_restricted(caller):
            rows = await self._own_rows(exchange, removal.memory_ids, removal.collection, removal.find)
            # A row that can't be seen yet may be anybody's.
            if caller.client.user is not None and rows.keys() != set(removal.memory_ids):
                return exchange.api.missing_for_write
        with upstream.understanding():
            echoes = () if removal.echoes is None else await removal.echoes()

        subject = self._subject(removal)
        is_bulk = removal.sweep is not None or removal.selection is not None or len(removal.memory_ids) > 1
        if is_bulk and upstream.settings.confirm_bulk_delete and exchange.enforcement != "shadow":
            request = removal.request
            subject["confirmation"] = await self._books.confirmations.require(
                exchange.client,
                repr((upstream.name, request.method, request.path, request.query, request.body)),
                {"upstream": upstream.name, "route": exchange.route_name, **subject},
            )
        await self._announce(exchange, "delete", **subject)

        # A row written while the store deletes may survive, so a sweep dates from the start.
        started_at = time.time()
        reply = await self._forward(exchange, removal.request)
        if reply.ok:
            with after_the_fact():
                tombstones = self._books.tombstones
                if removal.sweep is not None:
                    await tombstones.sweep(tenant, upstream.name, replace(removal.sweep, at=started_at))
                await tombstones.bury(
                    tenant,
                    upstream.name,
                    removal.collection,
                    removal.memory_ids,
                    time.time(),
                    linked=removal.linked,
                )
                await self._books.overwrites.block(tenant, upstream.name, removal.collection, echoes)
            if removal.sweep is not None and removal.selection is None:
                upstream.forget_hosts()
        return self._acknowledge(exchange, reply)

    def _subject(self, removal: Removal) -> dict[str, object]:
        named: dict[str, object] = {"memory_ids": list(removal.memory_ids)}
        if removal.sweep is None:
            return named
        # Owners are ids. Any other value may be text.
        veil = self._pipeline.veil.text
        scope = removal.sweep.scope
        return {
            **(named if removal.memory_ids else {}),
            "scope": {
                key: veil(value) if key.startswith("metadata.") else value for key, value in scope.items()
            },
        }
