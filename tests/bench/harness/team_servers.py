"""The ten real servers of the team benchmark, and the bridges that serve them."""

import json
import os
import secrets
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

from servers import MCPLOOP, SUPERGATEWAY_COMMAND, Server, free_port, listening

# What the servers depend on is pinned too, as it was on this day.
AS_OF = "2026-12-20"
REFERENCE = "@modelcontextprotocol/server"
GREETING = "Hello, team"


@dataclass(frozen=True)
class Call:
    """`{page}` in an argument stands for the URL of a page on loopback."""

    tool: str
    args: Mapping[str, object]
    expected: str

    def to_json(self, page: str) -> dict[str, object]:
        args = {key: page if value == "{page}" else value for key, value in self.args.items()}
        return {"tool": self.tool, "args": args, "expected": self.expected}


@dataclass(frozen=True)
class RealServer:
    command: str
    call: Call | None


SERVERS = {
    "filesystem": RealServer(
        f"npx -y {REFERENCE}-filesystem@2026.8.31 .",
        Call("read_text_file", {"path": "note.txt"}, GREETING),
    ),
    "git": RealServer(
        "uvx mcp-server-git@2026.10.19", Call("git_status", {"repo_path": "."}, "note.txt")
    ),
    "memory": RealServer(
        f"npx -y {REFERENCE}-memory@2026.8.31", Call("read_graph", {}, '"entities"')
    ),
    "time": RealServer(
        "uvx mcp-server-time@2026.10.19",
        Call("get_current_time", {"timezone": "Asia/Tokyo"}, "+09:00"),
    ),
    "everything": RealServer(
        f"npx -y {REFERENCE}-everything@2026.8.31", Call("get-sum", {"a": 2, "b": 40}, "is 42")
    ),
    "fetch": RealServer(
        "uvx mcp-server-fetch@2026.10.24 --allow-private-ips",
        Call("fetch", {"url": "{page}"}, GREETING),
    ),
    "thinking": RealServer(
        f"npx -y {REFERENCE}-sequential-thinking@2026.8.31",
        Call(
            "sequentialthinking",
            {"thought": "Go", "thoughtNumber": 1, "totalThoughts": 1, "nextThoughtNeeded": False},
            '"thoughtNumber": 1',
        ),
    ),
    # It does not start on the SDK's 2.x.
    "sqlite": RealServer(
        "uvx --with mcp==1.30.0 mcp-server-sqlite@2025.4.25 --db-path team.db",
        Call("read_query", {"query": "SELECT 6 * 7 AS answer"}, "'answer': 42"),
    ),
    "duckdb": RealServer(
        "uvx mcp-server-motherduck@1.1.0 --db-path :memory: --read-write",
        Call("execute_query", {"sql": "SELECT 6 * 7"}, "42"),
    ),
    # Each of its tools starts a browser.
    "playwright": RealServer("npx -y @playwright/mcp@0.0.86 --headless --isolated", None),
}


def launcher_settings(*, offline: bool) -> dict[str, str]:
    cache = Path(os.environ["TEAM_CACHE"])
    return {
        "npm_config_cache": str(cache / "npm"),
        "npm_config_before": AS_OF,
        "npm_config_offline" if offline else "npm_config_prefer_offline": "true",
        "npm_config_update_notifier": "false",
        "npm_config_audit": "false",
        "UV_CACHE_DIR": str(cache / "uv"),
        "UV_EXCLUDE_NEWER": AS_OF,
        "UV_OFFLINE": str(int(offline)),
        "UV_PYTHON_DOWNLOADS": "never",
        "FASTMCP_CHECK_FOR_UPDATES": "off",
    }


def environment(*, offline: bool) -> dict[str, str]:
    variables = os.environ | launcher_settings(offline=offline)
    # Python would compile each server again at every start.
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    return variables


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


@dataclass(frozen=True)
class Box:
    """What the servers work on. Each runs in a folder of its name, which tells whose a child is."""

    folder: Path
    page: str


def prepare(folder: Path, names: Collection[str]) -> None:
    """Makes each server's folder, with a file to read."""
    for name in names:
        (folder / name).mkdir()
        (folder / name / "note.txt").write_text(GREETING)
    if "git" in names:
        subprocess.run(["git", "init", "--quiet", folder / "git"], check=True)


def install(folder: Path) -> None:
    """Runs each server once, so that it is installed and in the page cache."""
    for name, server in SERVERS.items():
        run = subprocess.run(
            shlex.split(server.command),
            cwd=folder / name,
            env=environment(offline=False),
            input=b"",
            capture_output=True,
            timeout=600,
        )
        if run.returncode != 0:
            sys.exit(f"error: {server.command} failed:\n{run.stderr.decode(errors='replace')}")


@contextmanager
def prepared_box() -> Iterator[Box]:
    with TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        prepare(folder, SERVERS)
        install(folder)
        handler = partial(QuietHandler, directory=str(folder / "fetch"))
        with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
            threading.Thread(target=site.serve_forever).start()
            try:
                yield Box(folder, f"http://127.0.0.1:{site.server_port}/note.txt")
            finally:
                site.shutdown()


@dataclass(frozen=True)
class Bridge:
    """One mcploop, or a supergateway for each server."""

    pids: Sequence[int]
    urls: Mapping[str, str]
    tokens: Mapping[str, str]

    def tree(self) -> list[int]:
        """Its own processes and all their descendants."""
        children, found = _children_by_parent(), list(self.pids)
        for pid in found:
            found.extend(children.get(pid, []))
        return found

    def children_by_server(self) -> dict[str, int]:
        """A launcher and what it runs count as one child."""
        children, counts = _children_by_parent(), dict.fromkeys(SERVERS, 0)
        for pid in self.pids:
            for child in children.get(pid, []):
                with suppress(FileNotFoundError, ProcessLookupError):  # It has just exited.
                    counts[Path(f"/proc/{child}/cwd").readlink().name] += 1
        return counts

    def memory(self) -> dict[str, int]:
        """The bytes of the whole tree. PSS divides a shared page among its users; RSS does not."""
        total = {"Pss": 0, "Rss": 0}
        for pid in self.tree():
            with suppress(FileNotFoundError, ProcessLookupError):
                for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
                    field, _, value = line.partition(":")
                    if field in total:
                        total[field] += int(value.split()[0]) * 1024
        return total


def _children_by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):
            # The name, in brackets, may hold anything. The state and the parent follow it.
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    return children


@contextmanager
def mcploop(box: Box, people: Sequence[str], flags: Sequence[str]) -> Iterator[Bridge]:
    entries = {}
    for name, server in SERVERS.items():
        command, *args = shlex.split(server.command)
        entries[name] = {"command": command, "args": args, "cwd": str(box.folder / name)}
    config, token_file = box.folder / "servers.json", box.folder / "tokens"
    config.write_text(json.dumps({"mcpServers": entries}))
    tokens = {person: secrets.token_hex(32) for person in people}
    token_file.touch(0o600)
    token_file.write_text("".join(f"{person} {token}\n" for person, token in tokens.items()))
    port = free_port()
    serve = [MCPLOOP, "serve", "--port", str(port), *flags]
    serve += ["--config", str(config), "--token-file", str(token_file)]
    with listening("mcploop", serve, port, env=environment(offline=True)) as process:
        urls = {name: f"http://127.0.0.1:{port}/servers/{name}/mcp" for name in SERVERS}
        yield Bridge([process.pid], urls, tokens)


@contextmanager
def supergateway(box: Box, people: Sequence[str]) -> Iterator[Bridge]:
    with ExitStack() as leftovers, ExitStack() as stack:
        gateways: dict[str, Server] = {}
        for name, server in SERVERS.items():
            port = free_port()
            command = [*SUPERGATEWAY_COMMAND, "--stdio", server.command, "--port", str(port)]
            gateways[name] = stack.enter_context(
                listening(name, command, port, box.folder / name, environment(offline=True))
            )
        urls = {name: f"http://127.0.0.1:{each.port}/mcp" for name, each in gateways.items()}
        # It checks no token.
        bridge = Bridge([each.pid for each in gateways.values()], urls, dict.fromkeys(people, "-"))
        try:
            yield bridge
        finally:
            # What outlives its gateway would weigh on the next run.
            for pid in bridge.tree():
                with suppress(ProcessLookupError):
                    leftovers.callback(_kill, os.pidfd_open(pid))


def _kill(pidfd: int) -> None:
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(pidfd, signal.SIGKILL)
    os.close(pidfd)
