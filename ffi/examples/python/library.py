"""What the ASGI host needs of mcploop.h, for ctypes. Set MCPLOOP_LIBRARY to load another file."""

import ctypes
import os
from ctypes import POINTER, Structure, c_bool, c_char_p, c_double, c_int64, c_size_t, c_void_p
from ctypes import c_uint32 as u32
from ctypes import c_uint64 as u64
from typing import Any

OK, NONE, FINISHED, TAKEN, DECLINED, DISMISSED, INVALID, GONE, FULL = 0, 1, 2, 3, 4, 5, -1, -2, -3
CALL, CANCELLED, COMPLETE, WRITABLE, AUTHENTICATE, READY, RECORD = 6, 7, 9, 10, 11, 12, 13
WANT_BODY, WHOLE, START, CHUNK, END, ABORT = range(1, 7)
TOOLS, RESOURCES, TEMPLATES, PROMPTS = range(1, 5)
ASK_FORM, ASK_URL, ASK_MODEL, ASK_ROOTS = range(1, 5)
ARGUMENTS, PRINCIPAL, SCOPES, CLAIMS, COMPLETING, TYPED, TOKEN = 3, 4, 10, 11, 12, 13, 15
ERROR, WARNING, NOTICE, INFO, DEBUG = range(3, 8)


class Text(Structure):
    """A mcploop_text that goes in."""

    _fields_ = (("data", c_char_p), ("len", c_size_t))

    @classmethod
    def from_param(cls, value: Any) -> "Text":
        data = value if isinstance(value, bytes) else value.encode(errors="replace")
        return cls(data, len(data))


class Lent(Structure):
    """A mcploop_text that comes out. It has no NUL, so it must not be read as a c_char_p."""

    _fields_ = (("data", c_void_p), ("len", c_size_t))

    def read(self) -> bytes:
        return ctypes.string_at(self.data, self.len)


class Pair(Structure):
    """A mcploop_setting, or a mcploop_header that goes in."""

    _fields_ = (("name", c_char_p), ("name_len", c_size_t), ("value", c_char_p), ("len", c_size_t))


class Event(Structure):
    _fields_ = (("id", u64), ("tag", u64), ("kind", u32))


class Part(Structure):
    _fields_ = (
        *(("kind", u32), ("status", u32)),
        *(("names_and_values", POINTER(Lent)), ("header_count", c_size_t)),
        ("body", Lent),
    )

    def headers(self) -> list[tuple[bytes, bytes]]:
        texts, end = self.names_and_values, 2 * self.header_count
        return [(texts[at].read().lower(), texts[at + 1].read()) for at in range(0, end, 2)]


class Error(Exception):
    """The library refused a call."""


class Ended(BaseException):
    """The call has been cancelled, or the library has taken it over.

    It is no Exception, so that a handler's own `except` does not carry on past a refusal.
    """


def pairs(items: list[tuple[bytes, bytes]]) -> tuple[ctypes.Array[Pair], int]:
    rows: list[Any] = [(name, len(name), value, len(value)) for name, value in items]
    return (Pair * len(rows))(*rows), len(rows)


# Nothing in it blocks, so this keeps the GIL, which is quicker than giving it up.
_library = ctypes.PyDLL(os.environ.get("MCPLOOP_LIBRARY", "libmcploop_ffi.so.0"))
_library.mcploop_last_error.restype = Lent


def _check(status: Any, *_: Any) -> Any:
    if status in (GONE, TAKEN):
        raise Ended
    if status < 0 and status != FULL:
        raise Error(_library.mcploop_last_error().read().decode())
    return status


def _declare(name: str, *types: Any) -> Any:
    function = _library[f"mcploop_{name}"]
    function.argtypes, function.errcheck = types, _check
    return function


_server, _lent, _pairs = c_void_p, POINTER(Lent), (POINTER(Pair), c_size_t)
_bytes = (c_char_p, c_size_t)

new = _declare("new", *_pairs, *_bytes, u64, POINTER(_server))
free = _library.mcploop_free
free.argtypes, free.restype = [_server], None
set_clocks = _declare("set_clocks", _server, u64, u64)
advance = _declare("advance", _server, u64)
deadline = _declare("deadline", _server, POINTER(u64))
shut_down = _declare("shut_down", _server)
poll = _declare("poll", _server, POINTER(Event))
record = _declare("record", _server, _lent)
add = _declare("add", _server, u32, Text, Text, Text, u64)
remove = _declare("remove", _server, u32, Text)
resource_changed = _declare("resource_changed", _server, Text)
request = _declare("request", _server, Text, Text, *_pairs, u64, POINTER(u64))
request_body = _declare("request_body", _server, u64, *_bytes, c_bool)
next_part = _declare("next_part", _server, u64, POINTER(Part))
disconnect = _declare("disconnect", _server, u64)
credential_field = _declare("credential_field", _server, u64, u32, _lent)
allow = _declare("allow", _server, u64, Text, Text, Text, u64)
deny = _declare("deny", _server, u64, u32, Text)
require_scope = _declare("require_scope", _server, u64, Text)
call_field = _declare("call_field", _server, u64, u32, _lent)
call_header = _declare("call_header", _server, u64, Text, _lent)
progress = _declare("progress", _server, u64, c_double, c_double, Text)
log = _declare("log", _server, u64, u32, Text)
await_room = _declare("await_room", _server, u64)
ask = _declare("ask", _server, u64, u32, Text, Text, Text, Text, _lent)
start_task = _declare("start_task", _server, u64, c_bool)
respond_text = _declare("respond_text", _server, u64, Text)
respond_bytes = _declare("respond_bytes", _server, u64, *_bytes, Text)
respond_structured = _declare("respond_structured", _server, u64, Text)
respond_values = _declare("respond_values", _server, u64, POINTER(Text), c_size_t)
respond_json = _declare("respond_json", _server, u64, Text)
respond_error = _declare("respond_error", _server, u64, Text)
respond_rpc_error = _declare("respond_rpc_error", _server, u64, c_int64, Text)
