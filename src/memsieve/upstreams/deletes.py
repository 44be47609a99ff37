"""Deletes: held to the caller's own owners, confirmed if need be, forwarded, and remembered."""

import time

from msgspec.structs import replace

from memsieve.core.callers import Caller
from memsieve.core.errors import ForbiddenError
from memsieve.core.records import Scope
from memsieve.upstreams.exchange import Exchange
from memsieve.upstreams.messages import Reply
from memsieve.upstreams.routes import Delete, Removal
from memsieve.upstreams.writes import Changes, after_the_fact


class Deletes(Changes):
    async def delete(self, exchange: Exchange, route: Delete) -> Reply:
        upstream, tenant = self._upstream, exchange.client.tenant
        removal, caller = route.removal(exchange.asked), exchange.caller()
        if removal.sweep is not None:
            self._check_scope(caller, removal.sweep.scope)
        elif (caller.users, caller.agents, caller.teams) != (None, None, None):
            rows = await self._own_rows(exchange, removal.memory_ids, removal.collection)
            # A row that can't be seen yet may be anybody's.
            if caller.client.user is not None and rows.keys() != set(removal.memory_ids):
                return exchange.api.missing_for_write

        subject = self._subject(removal)
        is_bulk = removal.sweep is not None or len(removal.memory_ids) > 1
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
        return self._acknowledge(exchange, reply)

    def _check_scope(self, caller: Caller, scope: Scope) -> None:
        owner = self._own_terms.fields.owner or "user_id"
        user_key = owner if owner == "user_id" else "metadata." + owner.removeprefix("metadata.")
        client = caller.client
        if caller.users is not None:
            allowed = scope.get(user_key) in caller.users - {"*"}
        else:
            allowed = client.team is None or client.agent is not None
        if not allowed or (client.agent is not None and scope.get("agent_id") != client.agent):
            raise ForbiddenError(
                "this caller's bulk deletes must name its own user and agent", code="wrong_owner"
            )

    def _subject(self, removal: Removal) -> dict[str, object]:
        if removal.sweep is None:
            return {"memory_ids": list(removal.memory_ids)}
        # Owners are ids. Any other value may be text.
        veil = self._pipeline.veil.text
        scope = removal.sweep.scope
        return {
            "scope": {
                key: veil(value) if key.startswith("metadata.") else value for key, value in scope.items()
            }
        }
