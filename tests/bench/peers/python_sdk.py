"""`python python_sdk.py PORT`: the `echo` tool on the official Python SDK.

It runs on uvloop and httptools, with plain JSON replies and no logging.
"""

import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("echo", log_level="WARNING")


# A plain function would be sent to a thread, and structured output would repeat the text.
@server.tool(structured_output=False)
async def echo(text: str) -> str:
    """Returns the text."""
    return text


if __name__ == "__main__":
    uvicorn.run(
        server.streamable_http_app(json_response=True, max_sessions=None),
        host="127.0.0.1",
        port=int(sys.argv[1]),
        loop="uvloop",
        http="httptools",
        log_level="warning",
        timeout_keep_alive=120,
    )
