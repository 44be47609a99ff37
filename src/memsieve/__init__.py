"""A memory firewall for AI agents."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memsieve.client import RemoteFirewall
    from memsieve.core.errors import CallerError, MemsieveError, UnavailableError
    from memsieve.library.local import Firewall
    from memsieve.library.mem0 import AsyncGovernedMemory, GovernedMemory
    from memsieve.library.wire import to_dict

__all__ = [
    "AsyncGovernedMemory",
    "CallerError",
    "Firewall",
    "GovernedMemory",
    "MemsieveError",
    "RemoteFirewall",
    "UnavailableError",
    "to_dict",
]

# Every command imports this package, so each name is loaded on first use.
_HOMES = {
    "AsyncGovernedMemory": "library.mem0",
    "CallerError": "core.errors",
    "Firewall": "library.local",
    "GovernedMemory": "library.mem0",
    "MemsieveError": "core.errors",
    "RemoteFirewall": "client",
    "UnavailableError": "core.errors",
    "to_dict": "library.wire",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'memsieve' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"memsieve.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return __all__
