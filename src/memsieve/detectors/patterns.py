"""RE2 patterns over UTF-8 bytes, compiled on first use so that importing a detector costs nothing."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import re2

# A ceiling for one automaton's cache of states, which grows only as texts reach them.
MAX_AUTOMATON_BYTES = 24 << 20


def _options() -> Any:
    options = re2.Options()
    options.max_mem = MAX_AUTOMATON_BYTES
    options.log_errors = False
    return options


class Pattern:
    def __init__(self, source: str) -> None:
        self.source = source

    @cached_property
    def compiled(self) -> Any:
        return re2.compile(self.source.encode(), _options())

    def spans(self, data: bytes) -> bool:
        """Whether the pattern matches the whole of `data`."""
        return self.compiled.fullmatch(data) is not None


class PatternSet:
    """Tells in one pass which of many patterns occur."""

    def __init__(self, sources: Callable[[], Iterable[str]]) -> None:
        self._sources = sources

    @cached_property
    def _compiled(self) -> tuple[Any, int]:
        patterns = re2.Set.SearchSet(_options())
        for source in self._sources():
            patterns.Add(source.encode())
        # RE2 reports a failed search as "no match". This one always matches, which tells the two apart.
        witness = patterns.Add(rb"\A")
        patterns.Compile()
        return patterns.Match, witness

    def found_in(self, data: bytes) -> list[int]:
        """The positions, among the sources, of the patterns that occur. In no particular order."""
        match, witness = self._compiled
        found: list[int] | None = match(data)
        if found is None:
            raise MemoryError("RE2 could not finish a search, so the text was not screened")
        found.remove(witness)
        return found
