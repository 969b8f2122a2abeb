"""A call, as a handler sees it, and what a handler may return or raise."""

import asyncio
import json
import sys
from collections.abc import Callable
from ctypes import c_void_p
from typing import Any, TypeVar

import library as c

T = TypeVar("T")


class Failure(Exception):
    """An error whose message the client may read. With a `code` it is that JSON-RPC error."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class Whole(dict[str, Any]):
    """A whole result, as the protocol has it. A plain dict is a tool's structured result."""


def lent(function: Callable[..., int], *arguments: object) -> str | None:
    """The text that a function of the library gives, if it has any."""
    text = c.Lent()
    return text.read().decode() if function(*arguments, text) == c.OK else None


class Call:
    def __init__(self, server: c_void_p, number: int, wake: Callable[[], None]) -> None:
        self._ids, self._wake = (server, number), wake
        self._arguments: dict[str, Any] | None = None
        self.room: asyncio.Event | None = None

    def field(self, field: int) -> str | None:
        return lent(c.call_field, *self._ids, field)

    def header(self, name: str) -> str | None:
        return lent(c.call_header, *self._ids, name)

    def argument(self, name: str, kind: type[T], default: T | None = None) -> T:
        """Schemas are only advertised, so this is where an argument is checked."""
        if self._arguments is None:
            self._arguments = json.loads(self.field(c.ARGUMENTS) or "{}")
        value: Any = self._arguments.get(name)
        value = default if value is None else value
        # JSON has one type of number: JavaScript writes 2.0 as 2.
        if kind is float and type(value) is int and abs(value) <= sys.float_info.max:
            value = float(value)
        if type(value) is not kind:
            raise Failure(f"`{name}` must be of type {kind.__name__}")
        return value

    def require_scope(self, scopes: str) -> None:
        c.require_scope(*self._ids, scopes)

    def start_task(self, is_required: bool = False) -> None:
        c.start_task(*self._ids, is_required)
        self._wake()

    def ask(self, kind: int, key: str, text: str = "", detail: Any = "", subject: str = "") -> Any:
        """The client's answer, or None if the user declined.

        Until there is one this raises, and the handler is later run again from its start.
        """
        detail = detail if isinstance(detail, str) else json.dumps(detail)
        return json.loads(lent(c.ask, *self._ids, kind, key, text, detail, subject) or "null")

    async def progress(self, progress: float, total: float = 0, message: str = "") -> None:
        await self._send(c.progress, progress, total, message)

    async def log(self, level: int, message: str) -> None:
        await self._send(c.log, level, message)

    async def _send(self, function: Callable[..., int], *arguments: object) -> None:
        """Waits for as long as the client is not reading."""
        while function(*self._ids, *arguments) == c.FULL:
            if c.await_room(*self._ids) == c.OK:
                self.room = self.room or asyncio.Event()
                self.room.clear()
                await self.room.wait()
        self._wake()

    def respond(self, result: object) -> None:
        match result:
            case str():
                c.respond_text(*self._ids, result)
            case bytes():
                c.respond_bytes(*self._ids, result, len(result), "")
            case list():
                values = (c.Text * len(result))(*map(c.Text.from_param, result))
                c.respond_values(*self._ids, values, len(values))
            case Whole():
                c.respond_json(*self._ids, json.dumps(result))
            case Failure(code=None):
                c.respond_error(*self._ids, str(result))
            case Failure():
                c.respond_rpc_error(*self._ids, result.code, str(result))
            case _:
                c.respond_structured(*self._ids, json.dumps(result))
