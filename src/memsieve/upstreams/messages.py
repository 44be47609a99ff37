"""HTTP as the proxy sees it, free of any server or client library."""

from collections.abc import Sequence

from msgspec import Struct, field


class Request(Struct, gc=False):
    method: str
    # Below `/proxy/NAME`, still percent-encoded.
    path: str
    query: str = ""
    # Names are in lower case.
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    # The proxy's own address as the caller knows it, such as `http://127.0.0.1:8700/proxy/memories`.
    base_url: str = ""


JSON_TYPE = ("content-type", "application/json")
# The statuses with which a store may refuse a request for its size.
TOO_LARGE = (400, 413)


class Reply(Struct, gc=False):
    status: int
    body: bytes
    # All but `content-length`, which the server adds.
    headers: Sequence[tuple[str, str]] = (JSON_TYPE,)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def with_json(self, body: bytes) -> "Reply":
        return Reply(
            self.status, body, [JSON_TYPE, *(one for one in self.headers if one[0] != "content-type")]
        )
