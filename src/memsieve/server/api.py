"""The Litestar application: the actions' routes and the OpenAPI document."""

from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache
from typing import TYPE_CHECKING, Any

from litestar import Litestar, Request, Response, asgi, route
from litestar.exceptions import HTTPException
from litestar.handlers import ASGIRouteHandler
from msgspec import json

from memsieve.actions.failures import error_body
from memsieve.actions.registry import AnyAction
from memsieve.core.errors import NotFoundError
from memsieve.server.access import Access
from memsieve.server.endpoints import Endpoint
from memsieve.server.errors import WrongMethodError, error_headers, explained, send_error
from memsieve.server.monitoring import MONITORING, Monitor
from memsieve.server.openapi import openapi_document

if TYPE_CHECKING:
    from memsieve.runtime import Runtime


def build_api(runtime: "Runtime", actions: Sequence[AnyAction], access: Access, monitor: Monitor) -> Litestar:
    routed = {action.route: action for action in actions if action.route}

    @cache
    def document() -> bytes:
        return json.encode(openapi_document(list(routed.values()), keyless=not runtime.settings.clients))

    @route("/openapi.json", http_method=["GET", "HEAD"], media_type="application/json")
    async def openapi() -> bytes:
        return document()

    def answer_error(request: Request[Any, Any, Any], raised: Exception) -> Response[bytes]:
        if not isinstance(raised, HTTPException):
            error = explained(raised)
        elif raised.status_code == 405:
            error = WrongMethodError("GET, HEAD")
        else:
            close = get_close_matches(request.scope["path"][:100], [*routed, *MONITORING], 1, 0.8)
            hint = f"did you mean {close[0]}?" if close else "see /openapi.json; upstreams are at /proxy/NAME"
            error = NotFoundError(f"there is no such route; {hint}")
        body, headers = json.encode(error_body(error)), error_headers(error)
        return Response(body, status_code=error.status, headers=headers, media_type="application/json")

    handlers = [_handler(path, Endpoint(action, runtime, access, monitor)) for path, action in routed.items()]
    return Litestar(
        [openapi, *handlers],
        exception_handlers={Exception: answer_error},
        openapi_config=None,
        logging_config=None,
        debug=False,
        pdb_on_exception=False,
    )


def _handler(path: str, endpoint: Endpoint) -> ASGIRouteHandler:
    @asgi(path, copy_scope=False)
    async def handle(scope: Any, receive: Any, send: Any) -> None:
        if scope["method"] == "POST":
            await endpoint.serve(scope, receive, send)
        else:
            await send_error(send, WrongMethodError("POST"))

    return handle
