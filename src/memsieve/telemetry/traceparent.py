"""The W3C Trace Context headers. memsieve starts no span: it records them, and passes them on as they are."""

import re
from collections.abc import Sequence

# A later version may add fields. They are anyone's text, so they are not recorded.
_TRACEPARENT = re.compile(
    rb"(?!ff|00.{53}-)([0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(?:-[!-~]*)?"
)
_PRINTABLE = re.compile(rb"[\t -~]+")


def take_traceparent(headers: dict[bytes, bytes], sent: Sequence[tuple[bytes, bytes]]) -> str | None:
    """The one valid `traceparent` among those `sent`. Leaves in `headers` only what may be passed on."""
    has_state = headers.pop(b"tracestate", None) is not None
    value = headers.get(b"traceparent")
    if value is None:
        return None
    match = _TRACEPARENT.fullmatch(value.strip(b" \t"))
    if match is None or [name for name, _ in sent].count(b"traceparent") > 1:
        del headers[b"traceparent"]
        return None
    if has_state:
        state = b",".join([part for name, part in sent if name == b"tracestate"])
        if _PRINTABLE.fullmatch(state):
            headers[b"tracestate"] = state
    return match[1].decode()
