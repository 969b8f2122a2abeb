"""The ways by which a large message crosses `mcploop serve`, and what each does to a result."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from client import SESSION_VERSION, STATELESS_VERSION, Client, call_members, http, message
from merged import serving, serving_config
from pinger import BEHIND_PINGER
from servers import MCPLOOP, SERVE, Server, free_port, listening

JSON, EVENTS = "application/json", "text/event-stream"
_NAME = "bulk"

Command = list[str]
Result = dict[str, Any]


def _bridge(child: Command) -> AbstractContextManager[Server]:
    return serving(["--", *child])


def _gateway(child: Command) -> AbstractContextManager[Server]:
    entry = {"command": child[0], "args": child[1:]}
    return serving_config({_NAME: entry, "other": entry})


def bridge_behind_pinger(child: Command) -> AbstractContextManager[Server]:
    port = free_port()
    command = [*BEHIND_PINGER, MCPLOOP, "serve", "--port", str(port), "--", *child]
    return listening(SERVE, command, port)


@contextmanager
def _bridge_to_remote(child: Command) -> Iterator[Server]:
    with (
        bridge_behind_pinger(child) as far,
        serving([f"http://127.0.0.1:{far.port}/mcp"]) as server,
    ):
        yield server


def _tag_uris(result: Result) -> None:
    for block in result["content"]:
        if "uri" in (holder := block.get("resource", block)):
            holder["uri"] += f"#mcp-server={_NAME}"


def _for_old_client(result: Result) -> None:
    content = result["content"]
    for at, block in enumerate(content):
        if block["type"] == "resource_link":
            content[at] = {"type": "text", "text": block["uri"]}
    if "structuredContent" in result:
        text = json.dumps(result["structuredContent"], separators=(",", ":"))
        content.append({"type": "text", "text": text})


@dataclass(frozen=True)
class Way:
    title: str
    start: Callable[[Command], AbstractContextManager[Server]] = _bridge
    version: str = SESSION_VERSION
    reply_type: str = JSON
    prefix: str = ""
    is_batch: bool = False
    # Turns the child's result into the one that the client is to get.
    rewrite: Callable[[Result], None] = lambda _: None

    def join(self, server: Server) -> str | None:
        if self.version == STATELESS_VERSION:
            return None
        with closing(Client(server, 1)) as client:
            return client.open_sessions(1, self.version)[0]

    def call(self, session: str | None, request_id: int, tool: str, arguments: bytes) -> bytes:
        headers, params = call_members(session, self.prefix + tool)
        headers["MCP-Protocol-Version"] = self.version
        if self.reply_type == EVENTS:
            # The report makes a stream of the reply at every hop, however soon the result comes.
            params.setdefault("_meta", {})["progressToken"] = request_id
        else:
            headers["Accept"] = JSON
        body = message("tools/call", id=request_id, params=params | {"arguments": "@"})
        if self.is_batch:
            body = f"[{body}]"
        return http("POST", headers, body.encode().replace(b'"@"', arguments))


SESSION = Way("in a session")
STREAM = Way("event stream", reply_type=EVENTS)
STATELESS = Way("stateless", version=STATELESS_VERSION)
OLD_CLIENT = Way("2025-03-26", version="2025-03-26", rewrite=_for_old_client)
BATCH = Way("in a batch", version="2025-03-26", is_batch=True, rewrite=_for_old_client)
GATEWAY = Way("merged", _gateway, prefix=f"{_NAME}__", rewrite=_tag_uris)
REMOTE_STREAM = Way("remote, event stream", _bridge_to_remote, reply_type=EVENTS)
REMOTE_STATELESS = Way("remote, stateless", _bridge_to_remote, STATELESS_VERSION)
