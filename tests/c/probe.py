"""Apps on the Python host whose handlers let test_host.py see what happens to them."""

import asyncio
from contextvars import ContextVar
from typing import Any

import library as c
from asgi import Grant, Mcp, Message, Receive, Send
from call import Call
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount

user = ContextVar("user", default="nobody")
latest: dict[str, Any] = {"name": None, "is_cancelled": False}


async def flood(call: Call) -> str:
    latest.update(name=call.argument("name", str), sent=0, is_waiting=False, is_cancelled=False)
    try:
        for step in range(call.argument("steps", int)):
            # Another call can see this only while `progress` waits.
            latest["is_waiting"] = True
            await call.progress(step, 0, "x" * 10_000)
            latest.update(sent=step + 1, is_waiting=False)
        await asyncio.sleep(call.argument("then_sleep", int, 0))
    except asyncio.CancelledError:
        latest["is_cancelled"] = True
        raise
    return "Flooded"


async def later(call: Call) -> str:
    call.start_task(is_required=True)
    await asyncio.sleep(0.1)
    return "At last"


async def raises(_: Call) -> None:
    raise KeyError("a secret")


async def authenticate(token: str | None) -> Grant:
    if token == "hangs":
        await asyncio.Future()
    if token == "cancelled":
        raise asyncio.CancelledError
    return Grant("ann")


async def pass_on(request: Request, call_next: RequestResponseEndpoint) -> Response:
    return await call_next(request)


def probe(**settings: Any) -> Mcp:
    app = Mcp(name="probe", version="1", offer="tasks", **settings)
    app.add(c.TOOLS, "flood")(flood)
    app.add(c.TOOLS, "later")(later)
    app.add(c.TOOLS, "raises")(raises)
    app.add(c.TOOLS, "returns_junk")(lambda _: object())
    app.add(c.TOOLS, "user")(lambda _: user.get())
    app.add(c.TOOLS, "number")(lambda call: repr(call.argument("x", float)))
    app.add(c.TOOLS, "state")(lambda _: latest)
    return app


async def app(scope: Message, receive: Receive, send: Send) -> None:
    """Stands for a middleware."""
    user.set("whoever sent this request")
    await patient(scope, receive, send)


patient = probe()
impatient = probe(write_timeout=0.3, keep_alive_ms=300, body_timeout_ms=1000, body_bytes=10_000)
guarded = probe(path_prefix="/guarded", authenticate=authenticate, authenticate_timeout=0.3)
site = Starlette(
    routes=[Mount("/api", probe(path_prefix="/api")), Mount("/guarded", guarded)],
    middleware=[Middleware(BaseHTTPMiddleware, dispatch=pass_on)] * 2,
)
