"""Serves HTTPS on the port in the first argument, with a path for each transport of the installed
Python SDK. The certificate is in $CERTIFICATES, and it demands $REMOTE_TOKEN."""

import os
import socket
import sys
from contextlib import AsyncExitStack
from typing import Any

import anyio
import uvicorn
from mcp.server.sse import SseServerTransport
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager as Manager
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send


class Events(EventStore):
    """An event's id is its place in the list."""

    def __init__(self) -> None:
        self.events: list[tuple[str, Any]] = []

    async def store_event(self, stream_id: str, message: Any) -> str:
        self.events.append((stream_id, message))
        return str(len(self.events) - 1)

    async def replay_events_after(self, last_event_id: str, send_callback: Any) -> str:
        last = int(last_event_id)
        # The SDK loses a message that comes between the replay and the live stream. So a call
        # that is still reporting progress is left to finish first.
        while self.last_method(self.events[last][0]) == "notifications/progress":
            await anyio.sleep(0.01)
        for at, (stream, message) in enumerate(self.events):
            if at > last and stream == self.events[last][0] and message:
                await send_callback(EventMessage(message, str(at)))
        return self.events[last][0]

    def last_method(self, stream_id: str) -> object:
        messages = [message for stream, message in self.events if stream == stream_id and message]
        return messages[-1].model_dump().get("method") if messages else None


class ResumableManager(Manager):
    """Gives each session a store of its own. The SDK names a stream by its request's id alone, so
    one store would replay the events of other sessions."""

    event_store = property(lambda _: Events(), lambda *_: None)


async def serve(server: Any, speaks_2026: bool) -> None:
    sse = SseServerTransport("/messages/")
    managers = {
        "/session": Manager(server),
        "/resumable": ResumableManager(server, retry_interval=100),
        "/json": Manager(server, json_response=True),
        "/sessionless": Manager(server, stateless=True),
        "/2026": Manager(server),
    }

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        path, headers = scope["path"], Headers(scope=scope)
        is_2026 = speaks_2026 and headers.get("mcp-protocol-version") == "2026-07-28"
        if headers.get("authorization") != f"Bearer {os.environ['REMOTE_TOKEN']}":
            await PlainTextResponse("Unauthorized", 401)(scope, receive, send)
        elif path == "/messages/":
            await sse.handle_post_message(scope, receive, send)
        elif path == "/sse" and scope["method"] != "GET":
            await PlainTextResponse("Method Not Allowed", 405)(scope, receive, send)
        elif path == "/sse":
            async with sse.connect_sse(scope, receive, send) as streams:
                await server.run(*streams, server.create_initialization_options())
        elif is_2026 != (path == "/2026"):
            # 2.x speaks both eras on every path, and has no setting against it.
            await PlainTextResponse("Bad Request", 400)(scope, receive, send)
        else:
            await managers[path].handle_request(scope, receive, send)

    config = uvicorn.Config(
        app,
        lifespan="off",
        log_level="warning",
        ssl_certfile=f"{os.environ['CERTIFICATES']}/remote.pem",
        ssl_keyfile=f"{os.environ['CERTIFICATES']}/remote.key",
        timeout_graceful_shutdown=1,
    )
    async with AsyncExitStack() as stack:
        for manager in managers.values():
            await stack.enter_async_context(manager.run())
        listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
        print("listening", flush=True)
        await uvicorn.Server(config).serve([listener])


def run(server: Any, *, speaks_2026: bool) -> None:
    anyio.run(serve, server, speaks_2026)
