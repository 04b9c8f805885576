"""The JSON that each route takes and gives, from which the OpenAPI description follows."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema
from pydantic_core import from_json

from marginlearn._base.errors import quoted
from marginlearn.server import _limits as limits

_FORMS = [
    {"type": "object", "description": "A value for each column."},
    {"type": "string", "description": "A text, or an image in base 64."},
    {"type": "array", "items": {"type": ["number", "null"]}, "description": "A vector."},
]
# `_items` checks these, since it knows the model and can say which form it takes.
Item = Annotated[Any, WithJsonSchema({"anyOf": _FORMS})]
Record = Annotated[Any, WithJsonSchema(_FORMS[0])]
Pair = Annotated[list[Item], Field(min_length=2, max_length=2)]
Share = Annotated[float, Field(ge=0, le=1)]
Value = str | int | float | bool | None

_FEW = Field(min_length=1, max_length=limits.ITEMS)


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    def options(self) -> dict[str, Any]:
        """Return the keys that are keywords of the method that answers."""
        return self.model_dump(exclude={"items", "query", "like"})


class Embed(Body):
    items: Annotated[list[Item], _FEW]


class Predict(Embed):
    reject: Share | None = None
    probabilities: bool = False
    coverage: Share | None = None
    explain: bool = False


class Search(Body):
    """Give one of items, query and like."""

    items: Annotated[list[Item], _FEW] | None = None
    query: Annotated[list[str], _FEW] | str | None = None
    like: Annotated[list[str | int | float], _FEW] | str | int | float | None = None
    k: Annotated[int, Field(ge=1, le=limits.K)] = 5
    where: dict[str, list[Value] | Value] | Annotated[list[str], _FEW] | str | None = None
    show: Annotated[list[str], Field(max_length=limits.ITEMS)] | str | None = None
    approximate: bool = False


class Verify(Body):
    items: Annotated[list[Pair], _FEW]
    false_accept: Share | None = None


class Add(Embed):
    """Each of label, target, tags and id is a column's name, or a value for each item."""

    label: list[Value] | str | None = None
    target: list[float] | str | None = None
    tags: list[list[str] | str] | str | None = None
    id: list[str | int] | str | None = None


class Link(Body):
    items: Annotated[list[Record], _FEW]
    one_to_one: bool = False
    threshold: Share | None = None
    explain: bool = False


class Results(BaseModel):
    results: list[dict[str, Any]]
    warnings: list[str] = []


class Count(BaseModel):
    n_items: int
    warnings: list[str] = []


class Failure(BaseModel):
    error: str


class _StrictRequest(Request):
    async def json(self) -> Any:
        # Python's own parser lets NaN and broken Unicode in, and overflows on deep nesting.
        try:
            return from_json(await self.body(), allow_inf_nan=False)
        except ValueError as error:
            raise HTTPException(422, f"The body is not JSON ({error}); correct it.") from None


class StrictRoute(APIRoute):
    """A route that takes only standard JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            if request.method == "POST":
                _check_content_type(request)
            return await handler(_StrictRequest(request.scope, request.receive))

        return handle


def _check_content_type(request: Request) -> None:
    # A browser sends this type to another site only with its consent, which is never given.
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind != "application/json":
        raise HTTPException(
            415,
            f"The content type is {quoted(kind)}; send JSON, with the header "
            "Content-Type: application/json.",
        )
