"""A search that is asked again, for more, while too few of its results can be delivered."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from langchain_core.documents import Document

from memsieve.actions.documents.filtering import Filtered
from memsieve.core.errors import CallerError, MemsieveError
from memsieve.langchain.documents import offered
from memsieve.library.methods import BaseFirewall
from memsieve.upstreams.reads import refill_counts

_MOST = 1000


class Search(NamedTuple):
    firewall: BaseFirewall
    fields: dict[str, Any]
    want: int | None
    # Whether the source can be asked for another count than `want`.
    widens: bool

    def run(self, find: Callable[[int | None], Sequence[Document]]) -> tuple[Sequence[Document], Filtered]:
        for count, is_last in self._counts():
            found = find(count)
            if not (answer := self.firewall.filter(**self._request(found, count, is_last))).refill:
                return found, answer
        raise MemsieveError("the firewall asked for a refill that wasn't offered")

    async def arun(
        self, find: Callable[[int | None], Awaitable[Sequence[Document]]]
    ) -> tuple[Sequence[Document], Filtered]:
        for count, is_last in self._counts():
            found = await find(count)
            if not (answer := await self.firewall.afilter(**self._request(found, count, is_last))).refill:
                return found, answer
        raise MemsieveError("the firewall asked for a refill that wasn't offered")

    def _counts(self) -> list[tuple[int | None, bool]]:
        want = self.want
        if want is not None and (type(want) is not int or want < 1):
            raise CallerError("`k` must be a whole number of at least 1")
        if want is None or not self.widens:
            return [(None, True)]
        counts = refill_counts(want, _MOST)
        return [(count, count == counts[-1]) for count in counts]

    def _request(self, found: Sequence[Document], count: int | None, is_last: bool) -> dict[str, Any]:
        documents = offered(found)
        can_refill = not is_last and len(found) >= (count or 0)
        return {**self.fields, "documents": documents, "want": self.want, "can_refill": can_refill}
