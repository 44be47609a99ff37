"""Each operation, declared once. The HTTP route, its OpenAPI entry and the CLI command are made from it.

To add one, write a module with an `ACTIONS` tuple and name it in `catalog.MODULES`:

    class Explain(Input):
        trace_id: Annotated[str, Meta(description="Shown in --help and in OpenAPI.")]

    async def explain(call: Call, request: Explain) -> Explanation: ...

    ACTIONS = (
        Action(
            name="explain", summary="Say why each candidate of a trace got its verdict.",
            input=Explain, output=Explanation, handler=explain, permission="read",
            route="/v1/ledger/explain",
            command=Command("explain", arguments=("trace_id",), render=render_explanation),
        ),
    )

- A handler raises `MemsieveError`, and acts on `call.client.tenant`, which already reflects `tenant_id`.
- A field that isn't an argument becomes an option: `memory_ids: list[str]` is a repeatable `--memory-id`.
- To stream, make the handler an async generator; `output` is then the type of an item. Items leave as
  JSON lines, except `bytes`, which leave as they are.
- A renderer returns a Rich renderable. Strings in it are never markup; pass stored text to `display.plain`.
- Every command imports every action module, so import the runtime and the stores only for typing.
"""

import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, Protocol, TypeVar

from msgspec import Meta, Struct, structs

from memsieve.config.settings import NAME_PATTERN, Limits, Permission, Settings
from memsieve.core.callers import Client
from memsieve.core.errors import CallerError, ForbiddenError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from memsieve.runtime import Runtime

RequestT = TypeVar("RequestT", bound=Struct)
ResultT = TypeVar("ResultT")


class Input(Struct, kw_only=True, forbid_unknown_fields=True):
    """The usual base of a request. Any Struct that forbids unknown fields will do."""

    tenant_id: Annotated[str | None, Meta(description="The tenant that the operator acts on.")] = None


class ConfirmedInput(Input, kw_only=True):
    confirm: Annotated[bool, Meta(description="Go ahead. Without it, nothing is changed.")] = False


class Progress(Protocol):
    """`with call.progress("Scanning", total) as advance:`, then `advance(len(page))`."""

    def __call__(
        self, description: str, total: int | None = None
    ) -> AbstractContextManager[Callable[[int], None]]: ...


@contextmanager
def no_progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    yield lambda count: None


@dataclass(slots=True)
class Call:
    client: Client
    _runtime: "Runtime | None" = None
    progress: Progress = no_progress
    # The CLI's `--config`, if it was given.
    config_file: Path | None = None
    _settings: Settings | None = None

    @property
    def runtime(self) -> "Runtime":
        assert self._runtime is not None, "the command must declare needs='runtime'"
        return self._runtime

    @property
    def settings(self) -> Settings:
        return self._settings or self.runtime.settings


@dataclass(frozen=True)
class FileText:
    """A text field that the CLI fills from a file, or from stdin for `-`. The user gives the path."""

    field: str
    # The field that receives the file's name, for messages.
    name_field: str | None = None


@dataclass(frozen=True)
class Command(Generic[RequestT, ResultT]):
    # Such as `ledger tail`.
    words: str
    # Left out only for a stream of bytes.
    render: "Callable[[ResultT], RenderableType] | None" = None
    # The fields given by position. One with a default is optional, and a list takes the rest.
    arguments: tuple[str, ...] = ()
    # The fields given as options. By default all the others, or none with `read_input`.
    options: tuple[str, ...] | None = None
    files: tuple[FileText, ...] = ()
    # Makes the whole request from the bytes of a FILE argument. Options then replace single fields.
    read_input: Callable[[bytes, Limits], RequestT] | None = None
    # Whether to exit with 1. In a stream, one failed item is enough.
    failed: Callable[[ResultT], bool] | None = None
    # What the CLI opens first. Only `runtime` makes `data_dir` or reaches the store.
    needs: Literal["runtime", "settings", "nothing"] = "runtime"


@dataclass(frozen=True)
class Confirmation(Generic[RequestT, ResultT]):
    """The handler runs only with `confirm`. The CLI shows the preview and asks; HTTP sends it with 409."""

    # Says what the handler would do, and changes nothing.
    preview: Callable[[Call, RequestT], Awaitable[ResultT]]
    # Such as "Revoke 12 memories?", or `None` if there is nothing to do.
    question: Callable[[ResultT], str | None]


@dataclass(frozen=True, kw_only=True)
class Action(Generic[RequestT, ResultT]):
    name: str
    summary: str
    input: type[RequestT]
    # A type that msgspec can encode, unions included.
    output: Any
    handler: Callable[[Call, RequestT], Awaitable[ResultT] | AsyncIterator[ResultT]]
    permission: Permission
    changes: bool = False
    confirmation: Confirmation[RequestT, ResultT] | None = None
    # The path of its POST. An action that touches local files has none.
    route: str | None = None
    command: Command[RequestT, ResultT] | None = None
    # Of a stream over HTTP.
    media_type: Callable[[RequestT], str] = lambda request: "application/x-ndjson"

    def __post_init__(self) -> None:
        if not self.input.__struct_config__.forbid_unknown_fields:
            raise TypeError(f"the input of {self.name} must forbid unknown fields")
        if self.confirmation and "confirm" not in self.input.__struct_fields__:
            raise TypeError(f"the input of {self.name} must derive from ConfirmedInput")
        if self.route and not re.fullmatch(r"(/[\w-]+)+", self.route):
            raise TypeError(f"the route of {self.name} must be a plain path, such as /v1/ledger/tail")

    @property
    def streams(self) -> bool:
        return inspect.isasyncgenfunction(self.handler)

    def authorize(self, client: Client, request: RequestT) -> Client:
        """The client as the handler should see it: an operator's is moved to the tenant asked for."""
        client.require(self.permission)
        tenant = getattr(request, "tenant_id", None)
        if tenant is None or tenant == client.tenant:
            return client
        if "operate" not in client.permissions:
            raise ForbiddenError(
                f"this key is for tenant {client.tenant!r}; leave `tenant_id` out", code="tenant_mismatch"
            )
        if not re.match(NAME_PATTERN, tenant):
            raise CallerError("a tenant's name has up to 64 letters, digits, dots, dashes or underscores")
        return structs.replace(client, tenant=tenant)

    def awaits_confirmation(self, request: RequestT) -> bool:
        return self.confirmation is not None and not getattr(request, "confirm", False)


AnyAction = Action[Any, Any]
