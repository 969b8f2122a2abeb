"""A server's process, and a plain HTTP client for it."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]
Headers = dict[str, str]

CHILD = [sys.executable, str(Path(__file__).resolve().with_name("child.py"))]
TOKEN = "secret"
# Seconds. It is less than any default timeout, so that none can pass for a flag's effect.
PATIENCE = 8.0


def request(method: str, **params: object) -> Json:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def call(tool: str, **arguments: object) -> Json:
    return request("tools/call", name=tool, arguments=arguments)


def initialize(version: str = "2025-11-25") -> Json:
    client = {"name": "compat", "version": "1"}
    capabilities: Json = {"elicitation": {}, "roots": {}}
    return request(
        "initialize", protocolVersion=version, capabilities=capabilities, clientInfo=client
    )


def next_field(stream: HTTPResponse, name: str) -> str:
    """The next value of a field of an event stream that is not empty."""
    for line in stream:
        field, _, value = line.decode().partition(":")
        if field == name and value.strip():
            return value.strip()
    raise EOFError(f"the stream ended with no {name}")


def reply_of(response: HTTPResponse) -> Json:
    if response.getheader("Content-Type") != "text/event-stream":
        return dict(json.load(response))
    while "method" in (message := json.loads(next_field(response, "data"))):
        pass
    return dict(message)


def text_of(response: HTTPResponse) -> str:
    reply = reply_of(response)
    assert "result" in reply, reply
    return str(reply["result"]["content"][0]["text"])


class Server:
    def __init__(self, command: list[str], stack: ExitStack) -> None:
        self.command, self.stack, self.patience, self.mount = command, stack, PATIENCE, ""
        self.log = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "log"
        environment = {name: value for name, value in os.environ.items() if name != "MCPLOOP_TOKEN"}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
            )
        stack.callback(self.stop)
        lines = (line for line in self.process.stdout or [] if "http://" in line)
        if not (line := next(lines, "")):
            raise AssertionError(f"{command[1:]} did not start: {self.log.read_text()}")
        url = urlsplit(line.split()[-1])
        self.address = (url.hostname or "", url.port or 0)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def connect(self, data: bytes = b"") -> socket.socket:
        connection = self.stack.enter_context(socket.create_connection(self.address, self.patience))
        connection.sendall(data)
        return connection

    def start(self, method: str, path: str, body: Json | None, headers: Headers) -> HTTPConnection:
        """Sends a request, and leaves its response unread."""
        connection = HTTPConnection(*self.address)
        connection.sock = self.connect()
        usual = {
            "Accept": "application/json, text/event-stream",
            "Authorization": f"Bearer {TOKEN}",
            "Content-Type": "application/json",
        }
        connection.request(method, path, json.dumps(body) if body else None, usual | headers)
        return connection

    def send(
        self, method: str, path: str, body: Json | None = None, headers: Headers | None = None
    ) -> HTTPResponse:
        response = self.start(method, path, body, headers or {}).getresponse()
        return self.stack.enter_context(response)

    def post(self, body: Json, headers: Headers | None = None) -> HTTPResponse:
        return self.send("POST", f"{self.mount}/mcp", body, headers)

    def post_stateless(self, body: Json) -> HTTPResponse:
        return self.post(*stateless(body))

    def session(self) -> Headers:
        """Opens a session, and returns the headers of a request in it."""
        response = self.post(initialize())
        reply = reply_of(response)
        assert "result" in reply, reply
        headers = {"Mcp-Protocol-Version": "2025-11-25"}
        if session := response.getheader("Mcp-Session-Id"):
            headers["Mcp-Session-Id"] = session
        self.post({"jsonrpc": "2.0", "method": "notifications/initialized"}, headers)
        return headers

    def whoami(self, session: Headers | None = None) -> Json:
        return dict(json.loads(text_of(self.post(call("whoami"), session or self.session()))))

    def metric(self, name: str) -> int:
        with self.send("GET", "/metrics", headers={"Connection": "close"}) as page:
            samples = dict(line.rsplit(" ", 1) for line in page.read().decode().splitlines())
        return int(samples[f"mcploop_{name}"])

    def soon(self, condition: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + self.patience
        while not condition():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        return True


def stateless(body: Json) -> tuple[Json, Headers]:
    """A request as 2026-07-28 has it, from a client that can be asked."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
    }
    headers = {"Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": body["method"]}
    if "name" in body["params"]:
        headers["Mcp-Name"] = body["params"]["name"]
    return {**body, "params": {**body["params"], "_meta": meta}}, headers


@contextmanager
def running(*command: str) -> Iterator[Server]:
    with ExitStack() as stack:
        yield Server(list(command), stack)
