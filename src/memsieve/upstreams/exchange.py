"""One request on its way through the proxy."""

from msgspec import Struct

from memsieve.core.callers import Caller, Client, Permitted, identify, narrow
from memsieve.core.entries import Enforcement
from memsieve.core.errors import CallerError
from memsieve.upstreams.routes import Api, Asked

TRACE_HEADER = "x-memsieve-trace"
_LONGEST_NAME = 256
_CONTEXT_HEADERS = {
    "x-memsieve-user": ("user", "id"),
    "x-memsieve-agent": ("agent", "id"),
    "x-memsieve-team": ("agent", "team_id"),
    "x-memsieve-role": ("agent", "role"),
    "x-memsieve-run": ("run", "id"),
}


class Exchange(Struct, gc=False):
    client: Client
    api: Api
    route_name: str
    asked: Asked
    # What the upstream is sent, with its key.
    headers: dict[str, str]
    enforcement: Enforcement

    @property
    def names_user(self) -> bool:
        return self.client.user is not None or "x-memsieve-user" in self.asked.request.headers

    def caller(self, users: Permitted = None, agents: Permitted = None) -> Caller:
        """Who asks, given the owners that the request's own filter implies."""
        request = self.asked.request
        context: dict[str, dict[str, str]] = {
            "request": {"method": request.method, "endpoint": self.route_name.partition(" ")[2]}
        }
        for header in _CONTEXT_HEADERS.keys() & request.headers.keys():
            value = request.headers[header].strip()
            if not 0 < len(value) <= _LONGEST_NAME:
                raise CallerError(f"the header {header} must hold 1 to {_LONGEST_NAME} characters")
            group, key = _CONTEXT_HEADERS[header]
            context.setdefault(group, {})[key] = value
        caller = identify(self.client, context, users)
        if (place := self.asked.place).alias is not None and place.user is not None:
            own = caller.users if users is None else identify(self.client, context).users
            if own is not None and place.alias in own:
                caller.users = narrow(frozenset((place.user,)), users)
        caller.agents = narrow(caller.agents, agents)
        return caller


def is_bound(client: Client) -> bool:
    return client.user is not None or client.agent is not None or client.team is not None


def require_read(client: Client) -> None:
    if "unfiltered" not in client.permissions:
        client.require("read")
