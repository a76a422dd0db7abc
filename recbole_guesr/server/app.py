"""The routes, and their OpenAPI docs."""

from collections.abc import Callable
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from recbole_guesr import __version__
from recbole_guesr.errors import UserError
from recbole_guesr.server.bodies import LIMITS, MOST_BYTES, Body, Health, Recommend, Refusal, Reply, Similar
from recbole_guesr.server.guard import TOKEN_VARIABLE, Guard
from recbole_guesr.server.watching import Watcher
from recbole_guesr.serving.notices import Notice

BATCHES_AT_ONCE = 4
_REFUSALS = {
    401: f"{TOKEN_VARIABLE} is set, and the request lacks that token.",
    403: "No token is set, and the Host or Origin is not a loopback address.",
    413: "The body is too large.",
    422: "An argument is wrong, or past its limit.",
}


def create_app(watcher: Watcher, token: str | None) -> FastAPI:
    app = FastAPIOffline(
        title="recbole-guesr",
        version=__version__,
        description=LIMITS,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.add_middleware(Guard, token=token)
    batches = CapacityLimiter(BATCHES_AT_ONCE)

    @app.post("/recommend", **_documented(Recommend, token))
    async def recommend(request: Request) -> Response:
        """The top k items for users, or for new histories."""
        return await _respond(request, Recommend, watcher, batches)

    @app.post("/similar", **_documented(Similar, token))
    async def similar(request: Request) -> Response:
        """The k items that are most like each of some items."""
        return await _respond(request, Similar, watcher, batches)

    @app.get("/health")
    async def health() -> Health:
        """Which model is being served. It needs no token."""
        served = watcher.served
        return Health(status="ok", model=served.number, file=served.path.name, stale=watcher.stale)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    if token:
        app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app


def _documented(kind: type[Body], token: str | None) -> dict[str, Any]:
    """The routes read their own bodies, to refuse a large one unread, so FastAPI cannot see these."""
    body = {"required": True, "content": {"application/json": {"schema": kind.model_json_schema()}}}
    return {
        "response_model": Reply,
        "responses": {status: {"model": Refusal, "description": why} for status, why in _REFUSALS.items()},
        "openapi_extra": {"requestBody": body, "security": [{"token": []}] if token else []},
    }


async def _respond(
    request: Request, kind: type[Body], watcher: Watcher, batches: CapacityLimiter
) -> Response:
    try:
        if request.scope["query_string"]:
            raise UserError("Give the arguments in the JSON body, and none in the URL.")
        body = kind.read(await _content(request))
        call = getattr(watcher.served.model.giving_rows(), kind.method)
        if body.is_slow():
            reply = await to_thread.run_sync(_reply, call, body, limiter=batches)
        elif batches.borrowed_tokens:  # it may have to wait for the model, which must not stall the server
            reply = await to_thread.run_sync(_reply, call, body)
        else:  # a thread would add much to the time of one list
            reply = _reply(call, body)
    except UserError as error:
        raise HTTPException(422, str(error)) from None
    return Response(reply, media_type="application/json")


async def _content(request: Request) -> bytes:
    """A chunked body states no length, so it is counted as it comes."""
    content = bytearray()
    _check_length(int(request.headers.get("content-length", 0)))
    try:
        async for chunk in request.stream():
            content += chunk
            _check_length(len(content))
    except ClientDisconnect:
        raise HTTPException(400, "The body is incomplete.") from None
    return bytes(content)


def _check_length(length: int) -> None:
    if length > MOST_BYTES:
        raise HTTPException(413, f"The body is larger than the limit of {MOST_BYTES:,} bytes.")


def _reply(call: Callable[..., Any], body: Body) -> bytes:
    notices: list[Notice] = []
    reply = {"rows": call(**vars(body), warn=notices.append)}
    if notices:
        reply["warnings"] = [{"kind": each.kind, "ids": each.ids, "message": str(each)} for each in notices]
    return to_json(reply)
