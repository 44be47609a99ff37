"""Host and port, as `listen` and the Host header give them."""

import re
from ipaddress import ip_address
from typing import NamedTuple

_AUTHORITY = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9_.-]+))(?::([0-9]{1,5}))?")


class Address(NamedTuple):
    host: str
    port: int | None

    @property
    def is_loopback(self) -> bool:
        """Never by DNS: whoever owns a name can point it at this machine."""
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address | None:
    match = _AUTHORITY.fullmatch(text.strip())
    if match is None or int(match[3] or 0) > 65535:
        return None
    return Address((match[1] or match[2]).lower(), int(match[3]) if match[3] else None)
