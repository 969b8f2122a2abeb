"""Many servers at one URL: a call and a list beside those of one server, and as servers grow."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from client import (
    CONNECTIONS,
    Client,
    WrongReply,
    http,
    in_session,
    message,
    open_sessions,
)
from mcp_proxy import mcp_proxy
from servers import (
    MCP_PROXY,
    MCPLOOP,
    ON_SERVER_CORE,
    SERVE,
    TOOLS,
    Server,
    free_port,
    listening,
    running,
)
from turns import Load, Pace, Rows, Series, compare, summarize
from wrk import Sample, run_calls

BRIDGED, MERGED = "one server", "merged"
ECHO = "server7__echo"


@dataclass(frozen=True)
class Size:
    servers: int
    tools: int

    @property
    def title(self) -> str:
        return f"{self.servers} servers, {self.tools:,} tools"


SIZES = (Size(10, 1_000), Size(50, 5_000), Size(100, 10_000))
SMALLEST, LARGEST = SIZES[0], SIZES[-1]


@contextmanager
def serving(arguments: Sequence[str | Path], under: Sequence[str] = ()) -> Iterator[Server]:
    port = free_port()
    command = [*ON_SERVER_CORE, *under, MCPLOOP, "serve", "--port", str(port), *arguments]
    with listening(SERVE, command, port) as server:
        yield server


@contextmanager
def serving_config(entries: Mapping[str, object], under: Sequence[str] = ()) -> Iterator[Server]:
    with TemporaryDirectory() as folder:
        config = Path(folder, "servers.json")
        config.write_text(json.dumps({"mcpServers": entries}))
        with serving(["--config", config], under) as server:
            yield server


def merged(size: Size, under: Sequence[str] = ()) -> AbstractContextManager[Server]:
    entry = {"command": str(TOOLS / "child"), "args": [str(size.tools // size.servers)]}
    return serving_config({f"server{at}": entry for at in range(size.servers)}, under)


def list_tools(server: Server, session: str, tools: int, count: int = 1) -> None:
    """Lists `count` times, one after another. Each list must have all the tools."""
    with closing(Client(server, 1)) as client:
        _list(server, client, session, tools, count)


def _list(server: Server, client: Client, session: str, tools: int, count: int) -> None:
    ids = server.take_ids(count)
    requests = [http("POST", in_session(session), message("tools/list", id=i)) for i in ids]
    for response, request_id in zip(client.exchange(requests), ids, strict=True):
        result = response.result(request_id)
        names = {tool["name"] for tool in result["tools"]}
        if len(names) != tools or "nextCursor" in result:
            raise WrongReply(f"the page has {len(names)} names, of {tools} tools")


def join(server: Server, tools: int, count: int = 1) -> None:
    """What most clients do with a list: each opens a session, lists once, and leaves."""
    with closing(Client(server, 1)) as client:
        for _ in range(count):
            [session] = client.open_sessions(1)
            _list(server, client, session, tools, 1)
            client.delete([session])


def _repeat(server: Server, work: Callable[[int], None], tools: int, seconds: float) -> Sample:
    """The CPU of one `work`, for each 1,000 tools."""
    done, before, start = 0, server.cpu_us(), time.monotonic()
    while time.monotonic() - start < seconds:
        work(8)
        done += 8
    return {"value": (server.cpu_us() - before) / done / (tools / 1000)}


def _lists(server: Server, tools: int) -> Load:
    [session] = open_sessions(server, 1)
    return partial(_repeat, server, partial(list_tools, server, session, tools), tools)


def _joins(server: Server, tools: int) -> Load:
    return partial(_repeat, server, partial(join, server, tools), tools)


def _calls(server: Server, tool: str, in_sessions: bool = True) -> Load:
    sessions = open_sessions(server, CONNECTIONS) if in_sessions else None
    return partial(run_calls, server, sessions, tool=tool)


def merged_calls(names: Sequence[str], pace: Pace) -> Rows:
    for row, in_sessions in (("merged-session", True), ("merged-stateless", False)):
        with running(SERVE) as one, merged(SMALLEST) as many, ExitStack() as stack:
            loads = {
                BRIDGED: _calls(one, "echo", in_sessions),
                MERGED: _calls(many, ECHO, in_sessions),
            }
            # It is built without 2026-07-28, as it is by default.
            if MCP_PROXY in names and in_sessions:
                tools = [SMALLEST.tools // SMALLEST.servers] * SMALLEST.servers
                loads[MCP_PROXY] = _calls(stack.enter_context(mcp_proxy(tools)), ECHO)
            yield row, compare(loads, pace)


def merged_lists(_: Sequence[str], pace: Pace) -> Rows:
    """The one server has as many tools. On demand, its list is a copy of what the bridge keeps."""
    tools = SMALLEST.tools
    with (
        serving(["--on-demand", "--", TOOLS / "child", str(tools)]) as one,
        merged(SMALLEST) as many,
    ):
        for row, load in (("merged-list", _lists), ("merged-join", _joins)):
            yield row, compare({BRIDGED: load(one, tools), MERGED: load(many, tools)}, pace)


def _cold_start(size: Size) -> dict[str, float]:
    """Totals, for a client that comes as soon as the port is open."""
    start = time.monotonic()
    with merged(size) as server:
        [session] = open_sessions(server, 1)
        list_tools(server, session, size.tools)
        figures = {"wait": (time.monotonic() - start) * 1e6, "start": server.cpu_us()}
        return figures | {"memory": server.resident_bytes()}


def merged_scale(_: Sequence[str], pace: Pace) -> Rows:
    # What one server with one tool takes is no cost of growth.
    at_rest = summarize([{"value": _cold_start(Size(1, 1))["memory"]} for _ in range(5)])["value"]
    rounds = [{size: _cold_start(size) for size in SIZES} for _ in range(pace.rounds)]
    for what, base in (("start", 0.0), ("wait", 0.0), ("memory", at_rest)):
        series: Series = {}
        for size in SIZES:
            values = [(each[size][what] - base) / (size.tools / 1000) for each in rounds]
            series[size.title] = summarize([{"value": value} for value in values])
        yield f"scale-{what}", series

    with ExitStack() as stack:
        servers = {size: stack.enter_context(merged(size)) for size in SIZES}
        for row, load in (("scale-join", _joins), ("scale-list", _lists)):
            loads = {size.title: load(server, size.tools) for size, server in servers.items()}
            yield row, compare(loads, pace)
        loads = {size.title: _calls(server, ECHO) for size, server in servers.items()}
        yield "scale-call", compare(loads, pace)
