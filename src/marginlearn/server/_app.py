"""The routes."""

import base64
import hashlib
import re
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, HTTPException, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException as Refusal

from marginlearn import __version__
from marginlearn._base.errors import InputError
from marginlearn.model import Model
from marginlearn.server import _bodies as bodies
from marginlearn.server import _questions as questions
from marginlearn.server._batching import Answer, Batcher
from marginlearn.server._file import Loaded, ServedFile
from marginlearn.server._guard import OPEN_PATHS, Guard
from marginlearn.server._replies import handle, reply


def create_app(file: ServedFile, host: str, token: str | None, allow_edits: bool) -> FastAPI:
    failure = {"model": bodies.Failure, "description": "The cause and the remedy, in one line."}
    app = FastAPI(
        title="marginlearn",
        version=__version__,
        docs_url=None,  # These two pages load scripts from other sites.
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": failure, "5XX": failure},
        exception_handlers=dict.fromkeys([Refusal, RequestValidationError], handle),
        generate_unique_id_function=lambda route: route.name,
    )
    app.router.route_class = bodies.StrictRoute
    app.add_middleware(Guard, host=host, token=token)
    _add_questions(app, file)
    if not file.loaded.is_linker:
        _add_edits(app, file, allow_edits)
    _add_descriptions(app, file)
    if token is not None:
        _describe_token(app.openapi())
    return app


def _add_questions(app: FastAPI, file: ServedFile) -> None:
    batcher = Batcher()

    def add(ask: Callable[..., Awaitable[Answer]], kind: type[bodies.Body], summary: str) -> None:
        async def route(body: kind) -> Response:  # type: ignore[valid-type]
            results, warnings = await ask(batcher, await file.current(), body)
            return reply({"results": results}, warnings)

        name = ask.__name__
        app.post(f"/{name}", name=name, summary=summary, response_model=bodies.Results)(route)

    if file.loaded.is_linker:
        add(questions.link, bodies.Link, "Find the records that are the same thing")
        return
    add(questions.predict, bodies.Predict, "Predict each item's class, tags or number")
    add(questions.search, bodies.Search, "Find the nearest stored items")
    add(questions.embed, bodies.Embed, "Map each item to the learned space")
    add(questions.verify, bodies.Verify, "Tell whether the two items of each pair are the same")


def _add_edits(app: FastAPI, file: ServedFile, is_allowed: bool) -> None:
    async def edit(change: Callable[[Model, Loaded], object]) -> Response:
        if not is_allowed:
            raise HTTPException(403, "This server takes no edits; start it with --allow-edits.")
        edited, warnings = await file.edit(change)
        return reply({"n_items": edited.info["n_items"]}, warnings)

    @app.post("/items", response_model=bodies.Count)
    async def add(body: bodies.Add) -> Response:
        """Store more items. The reply comes once they are on disk."""
        return await edit(lambda model, loaded: questions.add(model, loaded, body))

    @app.delete("/items/{id:path}", response_model=bodies.Count)
    async def remove(id: str) -> Response:
        """Take an item out. The reply comes once that is on disk."""
        try:
            return await edit(lambda model, loaded: model.remove([id]))
        except InputError as error:
            is_unknown = str(error).startswith("The model has no item")
            raise HTTPException(404 if is_unknown else 409, str(error)) from None


def _add_descriptions(app: FastAPI, file: ServedFile) -> None:
    html = files(__package__).joinpath("page.html").read_text("utf-8")
    headers = {"Content-Security-Policy": _content_policy(html)}

    @app.get("/info", response_model=dict[str, Any])
    async def info() -> Response:
        """Describe what is served, as `marginlearn info --json` does."""
        return reply((await file.current()).info, [file.fault] if file.fault else [])

    @app.get("/health", response_model=dict[str, str])
    async def health() -> Response:
        """Answer at once, however busy the model is."""
        return reply({"status": "ok"})

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    async def page() -> Response:
        return HTMLResponse(html, headers=headers)


def _content_policy(html: str) -> str:
    """Allow the page's own script and style, and calls to this server, and nothing else."""
    rules = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'"]
    for tag, text in re.findall(r"<(script|style)>(.*?)</\1>", html, re.DOTALL):
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        rules.append(f"{tag}-src 'sha256-{digest}'")
    return "; ".join(rules)


def _describe_token(description: dict[str, Any]) -> None:
    """Say which routes need the token. FastAPI cannot know, since `Guard` checks it."""
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in description["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if path in OPEN_PATHS else [{"token": []}]
