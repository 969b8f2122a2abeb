"""mcploop as an ASGI app, on the request layer. It needs Python 3.11, and one asyncio loop."""

import asyncio
import itertools
import json
import logging
import os
import signal
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from contextvars import Context
from ctypes import c_uint64, c_void_p
from dataclasses import dataclass, field
from functools import partial
from types import CoroutineType
from typing import Any
from urllib.parse import quote

import library as c
from call import Call, Failure, lent

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
# A plain function runs on the loop, so it must not block. A coroutine is cancelled with its call.
Handler = Callable[[Call], object]

logger = logging.getLogger("mcploop")
LOG_LEVELS = [logging.ERROR] * 4 + [logging.WARNING, logging.INFO, logging.INFO, logging.DEBUG]


@dataclass(frozen=True)
class Grant:
    principal: str
    scopes: str = ""
    claims: dict[str, Any] = field(default_factory=dict)
    expiry: float = 0


class Mcp:
    """`settings` are those of mcploop_new. `authenticate` is given each request's bearer token.

    If it fails, or takes longer than `authenticate_timeout` seconds, the request gets 503.
    """

    def __init__(
        self,
        authenticate: Callable[[str | None], Awaitable[Grant | None]] | None = None,
        write_timeout: float = 30,
        authenticate_timeout: float = 10,
        **settings: str | int | list[str],
    ) -> None:
        if "authentication" in settings:
            raise ValueError("`authentication` is not a setting here: pass `authenticate`")
        if "layer" in settings:
            raise ValueError("`layer` is not a setting here: an ASGI app takes requests")
        settings |= {"layer": "requests", "authentication": ["host"] if authenticate else []}
        lists = {name: it if isinstance(it, list) else [str(it)] for name, it in settings.items()}
        pairs = [(name.encode(), it.encode()) for name, values in lists.items() for it in values]
        self._server = c_void_p()
        c.new(*c.pairs(pairs), os.urandom(32), 32, time.monotonic_ns() // 1000, self._server)
        weakref.finalize(self, c.free, self._server)
        self._authenticate, self._write_timeout = authenticate, write_timeout
        self._authenticate_timeout = authenticate_timeout
        # By tag: what answers a call, and what completes its arguments.
        self._handlers: dict[int, tuple[Handler, Handler]] = {}
        self._tags: dict[tuple[int, str], int] = defaultdict(itertools.count().__next__)
        self._running: dict[int, tuple[Call, asyncio.Task[object]]] = {}
        self._verdicts: set[asyncio.Task[None]] = set()
        # The requests that wait for READY, each with what ends its wait.
        self._waiting: dict[int, asyncio.Timeout] = {}
        self._timer: tuple[int, asyncio.TimerHandle] | None = None
        self._is_awake = False
        self._finished = asyncio.Event()

    def add(
        self, to: int, name: str, complete: Handler = lambda _: [], **members: object
    ) -> Callable[[Handler], Handler]:
        """A decorator that adds to a list. The handler's docstring is the description."""

        def register(handler: Handler) -> Handler:
            description, tag = handler.__doc__ or "", self._tags[to, name]
            c.add(self._server, to, name, description, json.dumps(members), tag)
            self._handlers[tag] = handler, complete
            self._wake()
            return handler

        return register

    def remove(self, source: int, name: str) -> None:
        if c.remove(self._server, source, name) == c.OK:
            del self._handlers[self._tags.pop((source, name))]
        self._wake()

    def resource_changed(self, uri: str) -> None:
        c.resource_changed(self._server, uri)
        self._wake()

    def stop(self) -> None:
        """Ends the listening streams, and gives running calls `drain_timeout_ms` to finish."""
        self._set_clocks()
        c.shut_down(self._server)
        self._wake()

    # --- ASGI ---

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        path = scope.get("raw_path") or quote(scope["path"]).encode()
        target = path + b"?" + scope["query_string"] if scope["query_string"] else path
        method, headers, number = scope["method"], c.pairs(list(scope["headers"])), c_uint64()
        self._set_clocks()
        try:
            c.request(self._server, method, target, *headers, 0, number)
        except c.Error as error:
            return await send_part(send, c.WHOLE, 400, [], str(error).encode())
        await self._serve(number.value, method == "POST", receive, send)

    async def _serve(self, request: int, has_body: bool, receive: Receive, send: Send) -> None:
        part, kind = c.Part(), 0
        leaving: asyncio.Task[Message] | None = None
        try:
            # The request's first READY must not be left to interrupt the reading of its body.
            self._drain()
            while True:
                kind = part.kind if c.next_part(self._server, request, part) == c.OK else 0
                if kind == c.ABORT:
                    return
                if kind > c.WANT_BODY:
                    sending = send_part(send, kind, part.status, part.headers(), part.body.read())
                    if kind == c.WHOLE:
                        return await sending
                    # The room that the part has left may be what a handler waits for.
                    self._wake()
                    async with asyncio.timeout(self._write_timeout):
                        await sending
                    if kind == c.END:
                        return
                    continue
                # Under a middleware, a `receive` that is cancelled may lose its message.
                if not has_body:
                    leaving = leaving or asyncio.create_task(until_disconnect(receive))
                    message = await self._until_ready(request, partial(asyncio.shield, leaving))
                elif kind == c.WANT_BODY:
                    # Only a refusal interrupts this, and then the body is no longer needed.
                    message = await self._until_ready(request, receive)
                else:
                    message = await self._until_ready(request, asyncio.Future)
                if message and message["type"] == "http.disconnect":
                    return
                if message:
                    body, has_body = message.get("body", b""), message.get("more_body", False)
                    self._set_clocks()
                    c.request_body(self._server, request, body, len(body), not has_body)
                    # A plain handler answers here, so that its request never has to wait.
                    self._drain()
        except OSError:  # The client has left, or has not read for `write_timeout`.
            pass
        finally:
            if leaving:
                leaving.cancel()
            if kind not in (c.WHOLE, c.END, c.ABORT):
                self._set_clocks()
                c.disconnect(self._server, request)
            self._wake()

    async def _until_ready(self, request: int, receive: Receive) -> Message | None:
        """The client's next message, or None if the request has a new part first."""
        self._wake()
        try:
            async with asyncio.timeout(None) as self._waiting[request]:
                return await receive()
        except TimeoutError:
            return None
        finally:
            self._waiting.pop(request, None)

    async def _live(self, receive: Receive, send: Send) -> None:
        # uvicorn says `shutdown` only after every response has ended, which a stream never does.
        def on_signal(previous: Callable[..., object], *arguments: object) -> None:
            loop.call_soon_threadsafe(self.stop)
            previous(*arguments)

        loop = asyncio.get_running_loop()
        await receive()
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(previous := signal.getsignal(number)):
                    signal.signal(number, partial(on_signal, previous))
        await send({"type": "lifespan.startup.complete"})
        await receive()
        self.stop()
        await self._finished.wait()
        await send({"type": "lifespan.shutdown.complete"})

    # --- The library's events and timers ---

    def _set_clocks(self) -> None:
        c.set_clocks(self._server, time.monotonic_ns() // 1000, time.time_ns() // 1000)

    def _wake(self) -> None:
        """Has the events drained soon, once for all that happens until then."""
        if not self._is_awake:
            with suppress(RuntimeError):  # No loop runs yet, so there is no client to tell.
                asyncio.get_running_loop().call_soon(self._on_wake)
                self._is_awake = True

    def _on_wake(self) -> None:
        self._is_awake = False
        self._set_clocks()
        self._drain()
        due = c_uint64()
        if c.deadline(self._server, due) == c.OK:
            self._set_timer(due.value)

    def _set_timer(self, due: int) -> None:
        if self._timer:
            if self._timer[0] <= due:
                return  # Too early does no harm.
            self._timer[1].cancel()
        loop, delay = asyncio.get_running_loop(), due / 1e6 - time.monotonic() + 0.001
        # One turn later, so that requests which came in time are passed in first.
        self._timer = due, loop.call_later(delay, loop.call_soon, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        c.advance(self._server, time.monotonic_ns() // 1000)
        self._wake()

    def _drain(self) -> None:
        event = c.Event()
        while (status := c.poll(self._server, event)) == c.OK:
            # Any request may be the one that drains, so its context variables must not be seen.
            Context().run(self._handle, event.kind, event.id, event.tag)
        if status == c.FINISHED:
            self._finished.set()

    def _handle(self, kind: int, number: int, tag: int) -> None:
        if kind == c.READY:
            if wait := self._waiting.pop(number, None):
                wait.reschedule(0)
        elif kind in (c.CALL, c.COMPLETE):
            call = Call(self._server, number, self._wake)
            self._run(number, call, partial(self._handlers[tag][kind == c.COMPLETE], call))
        elif kind == c.CANCELLED and number in self._running:
            self._running[number][1].cancel()
        elif kind == c.WRITABLE and number in self._running:
            if room := self._running[number][0].room:
                room.set()
        elif kind == c.AUTHENTICATE:
            self._verdicts.add(task := asyncio.create_task(self._decide(number)))
            task.add_done_callback(self._verdicts.discard)
        elif kind == c.RECORD:
            logger.log(LOG_LEVELS[tag], "%s", lent(c.record, self._server))

    def _run(self, number: int, call: Call, handler: Callable[[], object]) -> None:
        """Answers a call with what `handler` returns or raises."""

        def on_done(task: asyncio.Task[object]) -> None:
            if self._running.get(number) == (call, task):
                del self._running[number]
            self._run(number, call, task.result)
            self._wake()

        with suppress(c.Ended):
            try:
                result = handler()
                if not isinstance(result, CoroutineType):
                    return call.respond(result)
                self._running[number] = call, asyncio.create_task(result)
                self._running[number][1].add_done_callback(on_done)
            except c.Ended:
                pass
            except Failure as failure:
                call.respond(failure)
            except asyncio.CancelledError:
                call.respond(Failure("The handler was cancelled"))
            except Exception:
                logger.exception("A handler failed")
                call.respond(Failure("The handler failed"))

    async def _decide(self, credential: int) -> None:
        assert self._authenticate
        try:
            token = lent(c.credential_field, self._server, credential, c.TOKEN)
            async with asyncio.timeout(self._authenticate_timeout):
                it = await self._authenticate(token)
            if it is None:
                c.deny(self._server, credential, 401, "")
            else:
                claims, expiry = json.dumps(it.claims), int(it.expiry * 1e6)
                c.allow(self._server, credential, it.principal, it.scopes, claims, expiry)
        except Exception:
            logger.exception("A credential could not be checked")
        finally:
            with suppress(c.Ended):  # It has had its verdict.
                c.deny(self._server, credential, 503, "")
            self._wake()


async def until_disconnect(receive: Receive) -> Message:
    while (message := await receive())["type"] != "http.disconnect":
        pass
    return message


async def send_part(
    send: Send, kind: int, status: int, headers: list[tuple[bytes, bytes]], body: bytes
) -> None:
    if kind == c.WHOLE and status != 204:
        headers.append((b"content-length", b"%d" % len(body)))
    if kind in (c.WHOLE, c.START):
        await send({"type": "http.response.start", "status": status, "headers": headers})
    # An empty piece is how ASGI flushes a head.
    has_more = kind in (c.START, c.CHUNK)
    await send({"type": "http.response.body", "body": body, "more_body": has_more})
