"""Gets commands to the node that should run them: standalone, under Sentinel or in a Cluster.

It holds redis-py's connections itself, since the client's pool costs more for each command than the
command does. A command is sent again only if Redis said that it did not run.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import hiredis
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import (
    AskError,
    ClusterDownError,
    MovedError,
    ReadOnlyError,
    RedisError,
    ResponseError,
    TryAgainError,
)

from memsieve.config.settings import Settings
from memsieve.core.errors import StoreError
from memsieve.stores.redis_address import Address, Dialer

Command = tuple[Any, ...]
pack_command: Callable[[Command], bytes] = hiredis.pack_command

_ASKING, _MULTI, _EXEC = (pack_command((name,)) for name in ("ASKING", "MULTI", "EXEC"))
_RETRY_SECONDS = 0.02
# In a planned failover, the old master takes writes, and loses them, until Sentinel names the new one.
_HANDOVER_SECONDS = 5


class Node:
    """A Redis process for as long as its connections last. After any failure, it may be another."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.idle: list[AbstractConnection] = []
        self.has_replica = False
        self.admitted: set[tuple[str, bool]] = set()


class Router:
    def __init__(self, settings: Settings, admit: Callable[[str, bool], Awaitable[None]]) -> None:
        """`admit(tag, writes)` is awaited before a node is first read, or first written, for a tag."""
        self._admit = admit
        self._dialer = Dialer(settings)
        self._replicas = settings.redis_replicas
        self._wait_ms = max(1, int(settings.limits.store_seconds * 500))
        self._seeds = list(self._dialer.seeds)
        self._nodes: dict[Address, Node] = {}
        # From a hash tag to the node that last served it.
        self._routes: dict[str, Node] = {}
        self._closed = False
        self._replicated_until: dict[Address, float] = {}

    async def call(
        self,
        tag: str,
        build: Callable[[Node], Sequence[Command]],
        *,
        writes: bool = False,
        admitting: bool = False,
    ) -> Any:
        """Run one command, or several as a transaction, on keys that share a hash tag.

        `build` is called for each attempt, once a connection is ready. The caller sets the deadline.
        """
        asked: Node | None = None
        redirects = 0
        while True:
            node, connection = await self._acquire(asked or self._routes.get(tag))
            if not admitting and (tag, writes) not in node.admitted:
                await self._release(node, connection)
                await self._admit(tag, writes)
                node.admitted.add((tag, writes))
                continue
            replicas = (node.has_replica if self._replicas is None else self._replicas) if writes else 0
            try:
                packed = [pack_command(command) for command in build(node)]
                if len(packed) > 1:
                    packed = [_MULTI, *packed, _EXEC]
                if asked:
                    packed.insert(0, _ASKING)
                if replicas:
                    packed.append(pack_command(("WAIT", int(replicas), self._wait_ms)))
                replies, refusal = await _exchange(connection, packed)
            except BaseException as error:
                await connection.disconnect(nowait=True)
                await self._forget(node)
                if isinstance(error, RedisError | OSError):
                    raise self._failure(node.address, error) from None
                raise
            await self._release(node, connection)
            if refusal is None:
                if not asked and self._nodes.get(node.address) is node:
                    self._routes[tag] = node
                if replicas and replies.pop() < replicas:
                    await self._forget(node)
                    raise self._failure(node.address, RedisError("too few replicas confirmed the write"))
                return replies[-1]
            asked = await self._redirect(tag, node, refusal)
            redirects += 1
            if redirects > 2:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _redirect(self, tag: str, node: Node, refusal: ResponseError) -> Node | None:
        """Learn from a refusal, or raise it. Returns the node to ask for this once, if there is one."""
        if isinstance(refusal, AskError):
            target = self._node((refusal.host or node.address[0], refusal.port))
            if not isinstance(refusal, MovedError):
                return target
            self._routes[tag] = target
        elif not isinstance(refusal, TryAgainError):
            if isinstance(refusal, ReadOnlyError | ClusterDownError):
                await self._forget(node)
            raise self._failure(node.address, refusal)
        return None

    async def info(self, tag: str) -> dict[str, str]:
        """The INFO of the node that serves a tag. Also takes note of replicas that came or went."""
        info = _parse_info(await self.call(tag, lambda _: [("INFO",)]))
        node = self._routes.get(tag)
        if node and node.has_replica != self._expects_replica(node.address, info):
            await self._forget(node)
        return info

    def readmit(self) -> None:
        for node in self._nodes.values():
            node.admitted.clear()

    async def close(self) -> None:
        self._closed = True
        for node in list(self._nodes.values()):
            await self._forget(node)

    def _node(self, address: Address) -> Node:
        if address not in self._nodes:
            self._nodes[address] = Node(address)
        return self._nodes[address]

    async def _acquire(self, node: Node | None) -> tuple[Node, AbstractConnection]:
        if self._closed:
            raise StoreError("the store is closed")
        if node is not None:
            if not node.idle:
                if not self._dialer.sentinel:
                    return node, await self._connect(node)
            else:
                connection = node.idle.pop()
                try:
                    if not await connection.can_read():
                        return node, connection
                except RedisError:
                    pass
                # It was closed while idle. Nothing was sent, so the caller needn't know.
                await connection.disconnect(nowait=True)
                await self._forget(node)
        failure = None
        for seed in list(self._seeds):
            try:
                node = self._node(await self._ask_sentinel(seed) if self._dialer.sentinel else seed)
                if node.idle:
                    return await self._acquire(node)
                return node, await self._connect(node)
            except StoreError as error:
                failure = failure or error
        raise failure or StoreError("no Redis node is known")

    async def _release(self, node: Node, connection: AbstractConnection) -> None:
        if self._nodes.get(node.address) is node:
            node.idle.append(connection)
        else:
            await connection.disconnect(nowait=True)

    async def _connect(self, node: Node) -> AbstractConnection:
        connection = self._dialer.connection(node.address)
        try:
            async with asyncio.timeout(connection.socket_connect_timeout):
                info = _parse_info(await _ask(connection, "INFO"))
                node.has_replica = self._expects_replica(node.address, info)
                if info.get("redis_mode") == "sentinel":
                    raise RedisError("this is a Sentinel; name its master in `redis_sentinel`")
                if info.get("cluster_enabled") == "1":
                    self._learn_seeds(node, await _ask(connection, "CLUSTER", "SLOTS"))
                elif info.get("role") == "slave":
                    raise RedisError("this is a replica, whose records may be stale")
        except BaseException as error:
            await connection.disconnect(nowait=True)
            await self._forget(node)
            if isinstance(error, RedisError | OSError):
                raise self._failure(node.address, error) from None
            raise
        return connection

    def _expects_replica(self, address: Address, info: dict[str, str]) -> bool:
        if any("state=online" in value for name, value in info.items() if name.startswith("slave")):
            self._replicated_until[address] = math.inf
        elif self._replicated_until.get(address) == math.inf:
            handover = _HANDOVER_SECONDS if self._dialer.sentinel else 0
            self._replicated_until[address] = time.monotonic() + handover
        return time.monotonic() < self._replicated_until.get(address, 0)

    def _learn_seeds(self, node: Node, slots: list[list[Any]]) -> None:
        members = {((m[0] or b"").decode() or node.address[0], m[1]) for span in slots for m in span[2:]}
        known = members | set(self._dialer.seeds)
        self._seeds = [seed for seed in self._seeds if seed in known] + sorted(known - set(self._seeds))

    async def _ask_sentinel(self, seed: Address) -> Address:
        assert self._dialer.sentinel
        name = self._dialer.sentinel.master
        connection = self._dialer.connection(seed, to_sentinel=True)
        try:
            async with asyncio.timeout(connection.socket_connect_timeout):
                found = await _ask(connection, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", name)
            if not found:
                raise RedisError(f"this Sentinel knows no master named {name!r}")
        except (RedisError, OSError) as error:
            self._demote(seed)
            raise self._failure(seed, error) from None
        finally:
            await connection.disconnect(nowait=True)
        return found[0].decode(), int(found[1])

    async def _forget(self, node: Node) -> None:
        self._demote(node.address)
        if self._nodes.get(node.address) is node:
            del self._nodes[node.address]
        self._routes = {tag: other for tag, other in self._routes.items() if other is not node}
        while node.idle:
            await node.idle.pop().disconnect(nowait=True)

    def _demote(self, seed: Address) -> None:
        self._seeds.sort(key=seed.__eq__)

    def _failure(self, address: Address, error: BaseException) -> StoreError:
        return StoreError(f"can't use Redis at {address[0]}:{address[1]}: {self._dialer.describe(error)}")


async def _exchange(
    connection: AbstractConnection, packed: list[bytes]
) -> tuple[list[Any], ResponseError | None]:
    """Read every reply, so that the connection stays in step, and keep the first error."""
    await connection.send_packed_command([b"".join(packed)], check_health=False)
    replies: list[Any] = []
    refusal = None
    for command in packed:
        try:
            reply = await connection.read_response()
        except ResponseError as error:
            refusal = refusal or error
            continue
        if command is _EXEC:
            refusal = refusal or next((part for part in reply if isinstance(part, ResponseError)), None)
        replies.append(reply)
    return replies, refusal


async def _ask(connection: AbstractConnection, *command: str) -> Any:
    await connection.send_packed_command([pack_command(command)], check_health=False)
    return await connection.read_response()


def _parse_info(reply: bytes) -> dict[str, str]:
    return dict(line.split(":", 1) for line in reply.decode(errors="replace").splitlines() if ":" in line)
