"""`mcploop serve --config` as its operator handles it. $MCPLOOP is the binary, and $SERVE_FLAGS
has further flags."""

import json
import os
import signal
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import anyio
from peer import eventually

CHILD = Path(__file__).with_name("operating") / "child.mjs"


def child(edition: str, **settings: object) -> dict[str, object]:
    """The config file's entry for child.mjs, which is of the era in $CHILD_ERA."""
    args = [str(CHILD), os.environ["CHILD_ERA"], edition]
    return {"command": "node", "args": args, "mcploop": settings}


class Bridge:
    process: subprocess.Popen[bytes]

    def __init__(self, folder: Path) -> None:
        self.config, self.state = folder / "servers.json", folder / "state"
        self.port = os.environ["SERVE_PORT"]

    def url(self, name: str) -> str:
        return f"http://127.0.0.1:{self.port}/servers/{name}/mcp"

    def status(self) -> dict[str, Any]:
        """By the server's name. It is empty until the bridge listens."""
        try:
            with urlopen(f"http://127.0.0.1:{self.port}/status", timeout=30) as page:
                return {server["name"]: server for server in json.load(page)["servers"]}
        except OSError:
            return {}

    async def start(self, servers: Mapping[str, object]) -> None:
        self.config.write_text(json.dumps({"mcpServers": servers}))
        await self._launch()

    async def reload(self, servers: Mapping[str, object]) -> None:
        """Returns once it has taken effect, which shows only if the names differ from before."""
        self.config.write_text(json.dumps({"mcpServers": servers}))
        self.process.send_signal(signal.SIGHUP)
        await eventually(lambda: set(self.status()), set(servers))

    async def restart(self) -> None:
        await self.stop()
        await self._launch()

    async def stop(self) -> None:
        self.process.terminate()
        # The clients go on meanwhile, as they would in a process of their own.
        assert await anyio.to_thread.run_sync(self.process.wait) == 0

    async def _launch(self) -> None:
        command = [os.environ["MCPLOOP"], "serve", "--port", self.port]
        command += ["--config", str(self.config), "--state-dir", str(self.state)]
        self.process = subprocess.Popen([*command, *os.environ["SERVE_FLAGS"].split()])
        await eventually(lambda: bool(self.status()), True)
