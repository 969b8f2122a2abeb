"""The crate mcp-proxy, a compiled gateway, in front of the same children as the bridge."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from servers import MCP_PROXY, ON_SERVER_CORE, RECIPES, TOOLS, Server, free_port, listening

# Its audit log, access log, metrics and tracing are off unless they are asked for.
_SETTINGS = """
[proxy]
name = "bench"
separator = "__"
listen = {{ host = "127.0.0.1", port = {port} }}

[observability]
log_level = "off"
"""
_BACKEND = """
[[backends]]
name = "server{at}"
transport = "stdio"
command = {command}
args = ["{tools}"]
"""
_ENVIRONMENT = {
    "TOKIO_WORKER_THREADS": "1",
    # glibc keeps freed memory, as it does for rmcp and mcploop.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


@contextmanager
def mcp_proxy(tools: Sequence[int]) -> Iterator[Server]:
    """Has a child for each count of tools. Their names are those of the merged URL."""
    port, child = free_port(), json.dumps(str(TOOLS / "child"), ensure_ascii=False)
    backends = (_BACKEND.format(at=at, command=child, tools=n) for at, n in enumerate(tools))
    with TemporaryDirectory() as folder:
        config = Path(folder, "proxy.toml")
        config.write_text(_SETTINGS.format(port=port) + "".join(backends))
        command = [*ON_SERVER_CORE, *RECIPES[MCP_PROXY].before_port, config]
        with listening(MCP_PROXY, command, port, env=os.environ | _ENVIRONMENT) as server:
            yield replace(server, path="/")
