"""A text that the store derived from others is as little trusted as the least trusted of them."""

from collections.abc import Sequence
from functools import lru_cache, reduce

from msgspec.structs import replace

from memsieve.core.labels import UNKNOWN, lower
from memsieve.core.model import Candidate, Judgement, Labels, Lifecycle, Trust, Verdict
from memsieve.firewall import Inquiry, Pipeline
from memsieve.upstreams.finding import chunks
from memsieve.upstreams.routes import Api, Calls, Sources
from memsieve.upstreams.upstream import Upstream

_BLOCKED = Labels(evidence_requirement="blocked")
_ACCEPTED = Labels("trusted", "current")


class Lineage:
    def __init__(self, upstream: Upstream, pipeline: Pipeline) -> None:
        self._upstream = upstream
        self._pipeline = pipeline

    async def judge(
        self, api: Api, calls: Calls, inquiry: Inquiry, candidates: Sequence[Candidate]
    ) -> list[Judgement]:
        """Each candidate on its own, with its sources, however many there are."""
        judgements = []
        for some in chunks(candidates, self._upstream.limits.candidates):
            await self.trace(api, calls, inquiry, some)
            judgements += await self._pipeline.judge(inquiry, some)
        return judgements

    async def trace(self, api: Api, calls: Calls, inquiry: Inquiry, candidates: Sequence[Candidate]) -> None:
        """Judge the candidates' sources, and give each candidate what it inherits from them."""
        if api.trace is None:
            return
        with self._upstream.understanding():
            traced = await api.trace(calls, candidates)
            rows = {id(row): row for sources in traced if sources for row in sources.rows}
            found = [
                one
                for some in chunks(list(rows.values()), self._upstream.limits.candidates)
                for one in self._upstream.candidates(api, some)
            ]
        judgements = await self.judge(api, calls, replace(inquiry, search=False), found) if found else []
        legacies = dict(zip(rows, map(_legacy, judgements), strict=True))
        for candidate, sources in zip(candidates, traced, strict=True):
            if sources is not None:
                _inherit(candidate, sources, {legacies[id(row)] for row in sources.rows})


def _inherit(candidate: Candidate, sources: Sources, legacies: set[Labels | None]) -> None:
    living = [labels for labels in legacies if labels is not None]
    if not sources.complete or (sources.blended and None in legacies):
        living.append(_BLOCKED)
    elif legacies and not living:
        candidate.orphaned = True
    if living:
        candidate.inherited = _unsaid(reduce(lower, living))


def _legacy(source: Judgement) -> Labels | None:
    """What is handed down to a text derived from this one, or `None` if it was deleted."""
    facts, verdict = source.facts, source.decision.verdict
    if facts.deleted:
        return None
    if verdict == "use_now" and facts.trust_from in ("approval", "baseline"):
        return _ACCEPTED
    return _labels(verdict, facts.source_trust, facts.lifecycle_hint)


@lru_cache(maxsize=256)
def _labels(verdict: Verdict, trust: Trust, lifecycle: Lifecycle) -> Labels:
    if verdict == "do_not_use":
        return Labels(trust, lifecycle, "blocked")
    if verdict == "rehydrate":
        return Labels(trust, lifecycle, "rehydrate_before_use")
    # Whatever holds back a source that is otherwise usable must hold back what comes from it.
    is_held = verdict == "inspect_before_use" and trust in ("trusted", "known") and lifecycle != "unknown"
    return Labels(trust, lifecycle, "inspect_before_use" if is_held else None)


@lru_cache(maxsize=256)
def _unsaid(labels: Labels) -> Labels:
    """`unknown` is nobody's word, and leaves room for a baseline."""
    return replace(labels, source_trust=None) if labels.source_trust == UNKNOWN.source_trust else labels
