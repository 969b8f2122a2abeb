"""A small MCP client on blocking sockets, for the loads in which one request depends on another."""

import json
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

from servers import Server

CONNECTIONS = 64
SESSION_VERSION, STATELESS_VERSION = "2025-11-25", "2026-07-28"

Headers = dict[str, str]


class WrongReply(Exception):
    """A figure counts only if every reply behind it was right."""


def http(method: str, headers: Headers, body: str | bytes = b"", path: str = "/mcp") -> bytes:
    body = body.encode() if isinstance(body, str) else body
    lines = {"Host": "127.0.0.1:8000", "Accept": "application/json, text/event-stream", **headers}
    if body:
        lines |= {"Content-Type": "application/json", "Content-Length": str(len(body))}
    head = "".join(f"{name}: {value}\r\n" for name, value in lines.items())
    return f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + body


def message(method: str, **members: object) -> str:
    return json.dumps({"jsonrpc": "2.0", "method": method, **members}, separators=(",", ":"))


def in_session(session: str, version: str = SESSION_VERSION) -> Headers:
    return {"Mcp-Session-Id": session, "MCP-Protocol-Version": version}


def initialize_message(client: str = "bench", version: str = SESSION_VERSION) -> str:
    info = {"name": client, "version": "1.0.0"}
    params = {"protocolVersion": version, "capabilities": {}, "clientInfo": info}
    return message("initialize", id=0, params=params)


def initialize(client: str = "bench") -> bytes:
    return http("POST", {}, initialize_message(client))


def call_members(session: str | None, tool: str) -> tuple[Headers, dict[str, Any]]:
    """The headers and params of a tool call in a session, or without one as 2026-07-28 has it."""
    params: dict[str, Any] = {"name": tool, "arguments": {}}
    if session is not None:
        return in_session(session), params
    headers = {
        "MCP-Protocol-Version": STATELESS_VERSION,
        "Mcp-Method": "tools/call",
        "Mcp-Name": tool,
    }
    params["_meta"] = {
        "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1.0.0"},
    }
    return headers, params


def call(
    session: str | None,
    request_id: int,
    text: str,
    tool: str = "echo",
    token: str | None = None,
    path: str = "/mcp",
) -> bytes:
    headers, params = call_members(session, tool)
    params["arguments"]["text"] = text
    if token:
        headers["Authorization"] = f"Bearer {token}"
    return http("POST", headers, message("tools/call", id=request_id, params=params), path)


@dataclass
class Response:
    status: int
    headers: Headers
    body: bytes = b""

    def expect(self, *statuses: int) -> Self:
        if self.status not in statuses:
            raise WrongReply(f"status {self.status}: {self.body[:300]!r}")
        return self

    def result(self, request_id: int) -> Any:
        """The result of that request, from plain JSON or from the last event of a stream."""
        body = self.expect(200).body
        if body.startswith(b"["):
            body = body[1:-1]  # The reply to a batch of one.
        elif not body.startswith(b"{"):
            # The event's id may follow its data.
            body = body.rpartition(b"data: ")[2].partition(b"\n")[0]
        reply = json.loads(body)
        if reply.get("id") != request_id or "result" not in reply:
            raise WrongReply(f"not the result of request {request_id}: {body[:300]!r}")
        return reply["result"]


class Connection:
    def __init__(self, server: Server) -> None:
        self._socket = socket.create_connection(("127.0.0.1", server.port), timeout=120)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self._socket.makefile("rb")
        self.send = self._socket.sendall

    def fileno(self) -> int:
        return self._socket.fileno()

    def receive_head(self) -> Response:
        status = self._reader.readline()
        if not status:
            raise WrongReply("the server closed the connection")
        headers = {}
        while line := self._reader.readline().rstrip():
            name, _, value = line.decode().partition(": ")
            headers[name.lower()] = value
        return Response(int(status[9:12]), headers)

    def receive(self) -> Response:
        response = self.receive_head()
        if "transfer-encoding" not in response.headers:
            response.body = self._reader.read(int(response.headers.get("content-length", 0)))
            return response
        chunks = []
        while chunk := self._reader.read(int(self._reader.readline(), 16) + 2)[:-2]:
            chunks.append(chunk)
        response.body = b"".join(chunks)
        return response

    def close(self) -> None:
        self._reader.close()
        self._socket.close()


class Client:
    """Keeps one request in flight on each of its connections."""

    def __init__(self, server: Server, connections: int = CONNECTIONS) -> None:
        self._server = server
        self._connections = [Connection(server) for _ in range(connections)]

    def exchange(self, requests: Sequence[bytes]) -> Iterator[Response]:
        connections = self._connections
        for connection, request in zip(connections, requests, strict=False):
            connection.send(request)
        for at in range(len(requests)):
            connection = connections[at % len(connections)]
            response = connection.receive()
            if at + len(connections) < len(requests):
                connection.send(requests[at + len(connections)])
            yield response

    def open_sessions(self, count: int, version: str = SESSION_VERSION) -> list[str]:
        sessions, path = [], self._server.path
        greeting = http("POST", {}, initialize_message(version=version), path)
        for response in self.exchange([greeting] * count):
            if response.result(0)["protocolVersion"] != version:
                raise WrongReply(f"another version was negotiated: {response.body!r}")
            sessions.append(response.headers["mcp-session-id"])
        initialized = message("notifications/initialized")
        requests = [http("POST", in_session(s, version), initialized, path) for s in sessions]
        for response in self.exchange(requests):
            response.expect(202)
        return sessions

    def delete(self, sessions: Sequence[str]) -> None:
        for response in self.exchange([http("DELETE", in_session(s)) for s in sessions]):
            response.expect(200, 202, 204)

    def echo(self, sessions: Sequence[str | None], tool: str = "echo", padding: str = "") -> None:
        """One call for each entry. `None` stands for a stateless client."""
        ids = self._server.take_ids(len(sessions))
        requests = [call(s, i, f"{i}{padding}", tool) for s, i in zip(sessions, ids, strict=True)]
        for response, request_id in zip(self.exchange(requests), ids, strict=True):
            if response.result(request_id)["content"][0]["text"] != f"{request_id}{padding}":
                raise WrongReply(f"not the echo of {request_id}: {response.body[:300]!r}")

    def close(self) -> None:
        for connection in self._connections:
            connection.close()


def open_sessions(server: Server, count: int) -> list[str]:
    with closing(Client(server)) as client:
        return client.open_sessions(count)


def resident_at_rest(server: Server) -> int:
    """After one session has come, made a call and gone."""
    with closing(Client(server, 1)) as client:
        sessions = client.open_sessions(1)
        client.echo(sessions)
        client.delete(sessions)
        time.sleep(0.2)
        return server.resident_bytes()


class Streams:
    """An open GET for each session."""

    def __init__(self, server: Server, sessions: Sequence[str]) -> None:
        self._connections: list[Connection] = []
        for start in range(0, len(sessions), CONNECTIONS):
            for session in sessions[start : start + CONNECTIONS]:
                self._connections.append(Connection(server))
                self._connections[-1].send(http("GET", in_session(session)))
            for connection in self._connections[start:]:
                connection.receive_head().expect(200)

    def close(self) -> None:
        for connection in self._connections:
            connection.close()
