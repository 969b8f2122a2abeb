"""For the soak: a gateway whose config keeps changing, and whose remote servers keep restarting."""

import json
import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from client import Connection, WrongReply, http
from merged import serving
from servers import DEMO, TOOLS, Server, free_port, running

GATEWAY = "mcploop serve --config"
ERAS = {"handshake": "--sessions-only", "stateless": "--stateless"}


class Remote:
    """`mcploop demo` in one era, which comes back on the same port."""

    def __init__(self, flags: Sequence[str]) -> None:
        self._flags, self._running = flags, ExitStack()
        self.port = free_port()
        self.restart()

    def restart(self) -> None:
        self.close()
        self._running.enter_context(running(DEMO, self._flags, port=self.port))

    def close(self) -> None:
        self._running.close()


def _entries(remotes: dict[str, Remote], reloads: int) -> dict[str, object]:
    """Each reload adds a server, removes one, and restarts a child's and a remote one."""
    child = {"command": str(TOOLS / "child")}
    entries: dict[str, object] = {
        "kept": child,
        "changed": child | {"env": {"RELOADS": str(reloads)}},
        f"added{reloads}": child,
    }
    for at, (name, remote) in enumerate(remotes.items()):
        headers = {"X-Changes": str((reloads + at) // len(remotes))}
        entries[name] = {"url": f"http://127.0.0.1:{remote.port}/mcp", "headers": headers}
    return entries


def _write(config: Path, entries: dict[str, object]) -> None:
    config.write_text(json.dumps({"mcpServers": entries}))


@dataclass
class Gateway:
    server: Server
    config: Path
    remotes: dict[str, Remote]
    reloads: int = 0
    restarts: int = 0

    def tools(self) -> list[str]:
        return [f"{name}__echo" for name in _entries(self.remotes, self.reloads)]

    def _states(self) -> dict[str, str]:
        with closing(Connection(self.server)) as connection:
            connection.send(http("GET", {}, path="/status"))
            status = json.loads(connection.receive().expect(200).body)
        return {server["name"]: server["state"] for server in status["servers"]}

    def _settle(self) -> None:
        """Calls may fail until the gateway has its new servers, and sees a remote one again."""
        names, deadline = set(_entries(self.remotes, self.reloads)), time.monotonic() + 20
        while set(states := self._states()) != names or "failed" in states.values():
            if time.monotonic() > deadline:
                raise WrongReply(f"after {self.reloads} reloads, the servers are {states}")
            time.sleep(0.05)

    def reload(self) -> None:
        self.reloads += 1
        _write(self.config, _entries(self.remotes, self.reloads))
        os.kill(self.server.pid, signal.SIGHUP)
        self._settle()

    def restart_a_remote(self) -> None:
        self.restarts += 1
        list(self.remotes.values())[self.restarts % len(self.remotes)].restart()
        self._settle()


@contextmanager
def running_gateway(flags: Sequence[str]) -> Iterator[Gateway]:
    with ExitStack() as stack:
        remotes = {
            name: stack.enter_context(closing(Remote([*flags, era]))) for name, era in ERAS.items()
        }
        config = Path(stack.enter_context(TemporaryDirectory()), "servers.json")
        _write(config, _entries(remotes, 0))
        server = stack.enter_context(serving([*flags, "--config", config]))
        yield Gateway(replace(server, name=GATEWAY), config, remotes)
