"""The servers under test: how each is started, and what the kernel says that it uses."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

BENCH = Path(__file__).resolve().parents[1]
TARGET = Path(os.environ.get("TARGET", BENCH.parents[1] / "target"))
OUTPUT = Path(os.environ.get("BENCH_TARGET", TARGET / "bench"))
TOOLS = OUTPUT / "release"
MCPLOOP = os.environ.get("MCPLOOP", str(TARGET / "release/mcploop"))
PYTHON = f"{os.environ.get('BENCH_PYTHON')}/bin/python"
CERTIFICATES = Path(os.environ.get("CERTIFICATES", ""))
NODE_MODULES = BENCH.parent / "node_modules"

_CORES = sorted(os.sched_getaffinity(0))
SERVER_CORE, CLIENT_CORE = _CORES[0], _CORES[-1]
ON_SERVER_CORE = ["taskset", "--cpu-list", str(SERVER_CORE)]

DEMO, SERVE, FLOOR, RMCP = "mcploop demo", "mcploop serve", "floor", "rmcp"
TYPESCRIPT, PYTHON_SDK, SUPERGATEWAY = "TypeScript SDK", "Python SDK", "supergateway"
PYTHON_HOST, ASGI_FLOOR = "mcploop in Python", "uvicorn alone"
MCP_PROXY = "mcp-proxy"
# These are on stdio.
CONNECT, MCP_REMOTE = "mcploop connect", "mcp-remote"
# These send one fixed reply, and have no sessions.
FLOORS = (FLOOR, ASGI_FLOOR)

# The settings are those of peers/python_sdk.py.
UVICORN = (
    *(PYTHON, "-B", "-m", "uvicorn", "--loop", "uvloop", "--http", "httptools"),
    *("--log-level", "warning", "--timeout-keep-alive", "120"),
)
SUPERGATEWAY_COMMAND: tuple[str | Path, ...] = (
    *("node", "--import", BENCH / "../loopback.js", NODE_MODULES / "supergateway/dist/index.js"),
    *("--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none"),
)


@dataclass(frozen=True)
class Recipe:
    """`needs` are for `run` to prepare. The port, URL or file, and flags, go between the others."""

    needs: tuple[str, ...]
    before_port: tuple[str | Path, ...]
    after_port: tuple[str | Path, ...] = ()


RECIPES = {
    DEMO: Recipe(("mcploop",), (MCPLOOP, "demo", "--port")),
    SERVE: Recipe(
        ("mcploop", "bench-tools"), (MCPLOOP, "serve", "--port"), ("--", TOOLS / "child")
    ),
    CONNECT: Recipe(("mcploop",), (MCPLOOP, "connect")),
    MCP_REMOTE: Recipe(("mcp-remote",), ("node", os.environ.get("MCP_REMOTE", ""))),
    MCP_PROXY: Recipe(("mcp-proxy", "bench-tools"), (os.environ.get("MCP_PROXY", ""), "--config")),
    FLOOR: Recipe(("bench-tools",), (TOOLS / "floor",)),
    RMCP: Recipe(("rmcp-echo",), (TOOLS / "rmcp-echo",)),
    TYPESCRIPT: Recipe(("node",), ("node", BENCH / "peers/typescript.js")),
    PYTHON_SDK: Recipe(("python",), (PYTHON, BENCH / "peers/python_sdk.py")),
    PYTHON_HOST: Recipe(
        ("python", "c-library"),
        (*UVICORN, "--app-dir", BENCH.parents[1] / "ffi/examples/python", "notes:app", "--port"),
    ),
    ASGI_FLOOR: Recipe(
        ("python",), (*UVICORN, "--app-dir", BENCH / "peers", "asgi_floor:app", "--port")
    ),
    SUPERGATEWAY: Recipe(
        ("node", "bench-tools"), (*SUPERGATEWAY_COMMAND, "--stdio", TOOLS / "child", "--port")
    ),
}


@dataclass
class Server:
    """A running server. Its figures leave out its child processes."""

    name: str
    pid: int
    port: int
    # What wrk's calls bear.
    token: str | None = None
    path: str = "/mcp"
    _next_id: int = 1_000_000_000

    def cpu_us(self) -> float:
        """User and system time of all threads, to the nanosecond."""
        # What clock_getcpuclockid(3) returns, which Python does not wrap.
        return time.clock_gettime_ns(~self.pid << 3 | 2) / 1000

    def resident_bytes(self) -> int:
        # The counters behind /proc/PID/status are approximate. This walks the page tables.
        rollup = Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        return int(rollup.split("\nRss:")[1].split()[0]) * 1024

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("\nVmHWM:")[1].split()[0]) * 1024

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def children(self) -> int:
        """Those that have ended and are not yet reaped count too."""
        count = 0
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):  # The process has gone meanwhile.
                count += int(path.read_bytes().rpartition(b")")[2].split()[1]) == self.pid
        return count

    def take_ids(self, count: int) -> range:
        """Request ids that this server has not seen, all of ten digits."""
        self._next_id += count
        return range(self._next_id - count, self._next_id)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def running(
    name: str, flags: Sequence[str] = (), under: Sequence[str] = (), port: int | None = None
) -> AbstractContextManager[Server]:
    """Runs a server on its own core, `under` a profiler if one is given."""
    port, recipe = port or free_port(), RECIPES[name]
    command = [*ON_SERVER_CORE, *under, *recipe.before_port, str(port), *flags, *recipe.after_port]
    return listening(name, command, port)


@contextmanager
def listening(
    name: str,
    command: Sequence[str | Path],
    port: int,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Iterator[Server]:
    """Runs a command, and yields once it listens on `port`."""
    with TemporaryFile() as log:
        # supergateway exits when its stdin ends, so that stays open.
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            process_group=0,
            cwd=cwd,
            env=env,
        )
        try:
            _wait_for_listener(name, process, port)
            yield Server(name, process.pid, port)
        except Exception as error:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 1000))
            error.add_note(f"The end of the log of {name}:\n{log.read().decode(errors='replace')}")
            raise
        finally:
            _stop(process)


def _wait_for_listener(name: str, process: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.02)
    raise RuntimeError(f"{name} did not start to listen")


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGTERM)
    try:
        process.communicate(timeout=20)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
