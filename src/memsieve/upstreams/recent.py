"""What an upstream said a moment ago, kept so that a busy proxy doesn't ask again for every request."""

import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

_KEPT = 20_000
_ROW_SECONDS = 5
_NAME_SECONDS = 600


class Expiring:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._values: OrderedDict[Hashable, tuple[float, Any]] = OrderedDict()

    def get(self, key: Hashable) -> Any:
        found = self._values.get(key)
        return found[1] if found is not None and found[0] > time.monotonic() else None

    def put(self, key: Hashable, value: Any) -> None:
        now, values = time.monotonic(), self._values
        values.pop(key, None)
        # They stand in the order in which they expire.
        while values and (values[oldest := next(iter(values))][0] <= now or len(values) >= _KEPT):
            del values[oldest]
        values[key] = now + self._seconds, value

    def drop(self, key: Hashable) -> None:
        self._values.pop(key, None)

    def clear(self) -> None:
        self._values.clear()


class Recent:
    def __init__(self) -> None:
        # What can change in the store. What memsieve has on record of a row is never kept here.
        self.rows = Expiring(_ROW_SECONDS)
        # What the store never changes, such as whose graph a UUID names.
        self.names = Expiring(_NAME_SECONDS)

    def forget_rows(self) -> None:
        self.rows.clear()
