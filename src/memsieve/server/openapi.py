"""The OpenAPI 3.1 document, made from the actions."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from msgspec import json

from memsieve.actions.failures import ErrorBody
from memsieve.actions.registry import AnyAction

Schema = dict[str, Any]

_KEYS: list[Schema] = [{"bearer": []}, {"apiKey": []}]


def openapi_document(actions: Sequence[AnyAction], *, keyless: bool) -> Schema:
    types = [each for action in actions for each in (action.input, action.output)]
    (error, *schemas), components = json.schema_components(
        [ErrorBody, *types], ref_template="#/components/schemas/{name}"
    )
    paths = {
        action.route: {"post": _operation(action, request, result, error, keyless)}
        for action, request, result in zip(actions, schemas[::2], schemas[1::2], strict=True)
    }
    paths["/healthz"] = _probe("health", "Answers while the process lives.", error)
    paths["/readyz"] = _probe("readiness", "Answers 200 when memsieve can govern and record.", error)
    metrics = {"200": {"description": "In Prometheus's text format.", "content": {"text/plain": {}}}}
    paths["/metrics"] = {"get": {"operationId": "metrics", "summary": "The metrics.", "responses": metrics}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "memsieve", "version": version("memsieve")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
            },
        },
    }


def _operation(action: AnyAction, request: Schema, result: Schema, error: Schema, keyless: bool) -> Schema:
    if action.output is bytes:
        success = {"description": "A stream.", "content": {"*/*": {}}}
    elif action.streams:
        success = _response("One JSON value a line.", result, "application/x-ndjson")
    else:
        success = _response("Done.", result)
    if hasattr(action.output, "trace_id"):
        trace = {"description": "The id of the ledger entry.", "schema": {"type": "string"}}
        success["headers"] = {"X-Memsieve-Trace": trace}
    responses = {"200": success, "default": _response("Refused or failed.", error)}
    if action.confirmation:
        responses["409"] = _response("Not confirmed. `preview` says what would be done.", error)
    for_operator = action.permission == "operate"
    needs = "the operator's key" if for_operator else f"the permission `{action.permission}`"
    return {
        "operationId": action.name,
        "summary": action.summary,
        "description": f"Needs {needs}.",
        "security": [*_KEYS, {}] if keyless and not for_operator else _KEYS,
        "requestBody": {"required": True, "content": {"application/json": {"schema": request}}},
        "responses": responses,
    }


def _probe(name: str, summary: str, error: Schema) -> Schema:
    well = {"type": "object", "properties": {"status": {"const": "ok"}}, "required": ["status"]}
    responses = {"200": _response("Yes.", well), "default": _response("No.", error)}
    return {"get": {"operationId": name, "summary": summary, "responses": responses}}


def _response(description: str, schema: Schema, media_type: str = "application/json") -> Schema:
    return {"description": description, "content": {media_type: {"schema": schema}}}
