"""Uses each route in the release's docs/protocol.md, with each of its methods.

routes.py MCPLOOP PROTECTED_SERVER PROTOCOL_PAGE
"""

import json
import re
import sys
import tempfile
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from server import CHILD, Server, call, initialize, next_field, reply_of, running, text_of

METADATA = "/.well-known/oauth-protected-resource"
ECHO = call("echo", text="hi")


def check_mcp(server: Server) -> set[str]:
    path, session = f"{server.mount}/mcp", server.session()
    assert text_of(server.post_stateless(ECHO)) == "hi"
    assert text_of(server.post(ECHO, session)) == "hi"
    assert text_of(server.send("POST", f"{path}/", ECHO, session)) == "hi"
    stream = server.send("GET", path, headers=session)
    assert (stream.status, stream.getheader("Content-Type")) == (200, "text/event-stream")
    preflight = {"Origin": "http://localhost", "Access-Control-Request-Method": "POST"}
    assert server.send("OPTIONS", path, headers=preflight).status == 204
    assert server.send("DELETE", path, headers=session).status == 200
    assert server.post(ECHO, session).status == 404
    return {"/mcp"}


def check_sse(server: Server) -> set[str]:
    stream = server.send("GET", f"{server.mount}/sse")
    messages = urljoin(f"{server.mount}/sse", next_field(stream, "data"))
    assert urlsplit(messages).path == f"{server.mount}/messages", messages
    assert server.send("POST", messages, initialize("2024-11-05")).status == 202
    assert reply_of(stream)["result"]["protocolVersion"] == "2024-11-05"
    assert server.send("POST", messages, ECHO).status == 202
    assert text_of(stream) == "hi"
    return {"/sse", "/messages"}


def check_page(server: Server, path: str, expected: str) -> set[str]:
    page = server.send("GET", path)
    assert page.status == 200 and expected in page.read().decode(), f"GET {path}: {page.status}"
    assert server.send("HEAD", path).status == 200, f"HEAD {path}"
    return {path}


def check_command(*command: str, names: tuple[str, ...] = ()) -> set[str]:
    used = set()
    with running(*command) as server:
        for name in names or [""]:
            server.mount = f"/servers/{name}" if name else ""
            used |= check_mcp(server) | check_sse(server)
            assert not name or server.whoami()["name"] == name
        used |= check_page(server, "/healthz", "ok")
        used |= check_page(server, "/metrics", "mcploop_sessions ")
    return used


def main(mcploop: str, protected_server: str, page: str) -> None:
    used = check_command(mcploop, "demo", "--port", "0")
    used |= check_command(mcploop, "serve", "--port", "0", "--", *CHILD)
    with tempfile.NamedTemporaryFile("w") as config:
        names = ("one", "two")
        entry = {"command": CHILD[0], "args": CHILD[1:]}
        servers = {name: {**entry, "env": {"CHILD_NAME": name}} for name in names}
        print(json.dumps({"mcpServers": servers}), file=config, flush=True)
        used |= check_command(mcploop, "serve", "--port", "0", "--config", config.name, names=names)
    with running(protected_server) as server:
        used |= check_page(server, METADATA, "https://issuer.example")
        check_page(server, f"{METADATA}/mcp", "https://issuer.example")

    table = Path(page).read_text().split("\n## Routes\n")[1].split("\n## ")[0]
    listed = set(re.findall(r"`(/[^`]+)`", table))
    assert used == listed, f"not both checked and in the release's table: {used ^ listed}"
    print(f"ok: {len(listed)} routes")


if __name__ == "__main__":
    main(*sys.argv[1:])
