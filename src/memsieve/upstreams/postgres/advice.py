"""What `init` proposes for a database, and what `doctor` finds wrong with a config for it."""

from typing import Any

from msgspec import to_builtins

from memsieve.config.settings import Limits, TableSettings, UpstreamSettings
from memsieve.upstreams.postgres.catalogue import Relation
from memsieve.upstreams.postgres.faults import SqlError
from memsieve.upstreams.postgres.inspection import connected, survey
from memsieve.upstreams.postgres.sources import guess_layout, has_vector

_NAMED = 10


async def propose(url: str) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """The sections `tables` and `functions`, and notes on what is left to the operator."""
    settings = UpstreamSettings("pgvector", url)
    async with connected(settings, Limits()) as connection:
        catalogue, things = await survey(connection, settings)
    sections: dict[str, dict[str, Any]] = {"tables": {}, "functions": {}}
    notes = []
    roots = [one for one in things if (found := catalogue.declaration(one)) and found[0] is one]
    for thing in things:
        name, layout = f"{thing.schema}.{thing.name}", guess_layout(thing.columns)
        section = sections["tables" if isinstance(thing, Relation) else "functions"]
        if thing in roots:
            section[name] = _written(layout or TableSettings(id="id", text="TEXT_COLUMN"))
            notes += [] if layout else [f"{name} has vectors; name its `id` and `text` columns."]
        elif not catalogue.declaration(thing) and catalogue.reaches([thing]):
            shown = [one for one in catalogue.reached([thing]) if one in roots]
            if layout and len(shown) == 1:
                section[name] = _written(layout) | {"of": f"{shown[0].schema}.{shown[0].name}"}
            else:
                notes.append(
                    f"{name} could give out governed text, and is refused until declared or allowed."
                )
    if not roots:
        notes.append("No table has a vector column yet. Each that gets one will be governed.")
    return {name: section for name, section in sections.items() if section}, notes


async def examine(settings: UpstreamSettings, limits: Limits) -> tuple[str, list[str], list[str]]:
    """What is governed, what fails, and what deserves a warning."""
    async with connected(settings, limits) as connection:
        catalogue, things = await survey(connection, settings)
    governed, failures, warnings = [], [], []
    for thing in things:
        name = f"{thing.schema}.{thing.name}"
        try:
            source = catalogue.source(thing)
        except SqlError as error:
            failures.append(f"{error.message}; mend its entry under `tables` or `functions`")
            continue
        if source is not None:
            governed.append(name)
        elif catalogue.is_allowed(thing):
            continue
        elif catalogue.reaches([thing]):
            warnings.append(f"{name} could give out governed text, so it is refused; declare or `allow` it")
        elif has_vector(thing.columns):
            warnings.append(f"{name} has vectors and isn't governed; add it to `tables`")
    more = f" and {len(governed) - _NAMED:,} more" if len(governed) > _NAMED else ""
    return f"governs {', '.join(governed[:_NAMED]) or 'no table yet'}{more}", failures, warnings


def _written(layout: TableSettings) -> dict[str, Any]:
    return {key: value for key, value in to_builtins(layout).items() if value}
