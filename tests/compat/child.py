"""A stdio server for `mcploop serve`. It has `echo` and `whoami`, and never answers `sleep`.

$START_DELAY and $EXIT_DELAY are the seconds that it waits before and after it serves.
"""

import json
import os
import sys
import time

time.sleep(float(os.environ.get("START_DELAY", 0)))
capabilities = {}
for line in sys.stdin:
    message = json.loads(line)
    params = message.get("params", {})
    reply: dict[str, object]
    if "id" not in message or params.get("name") == "sleep":
        continue
    if message["method"] == "initialize":
        capabilities = params["capabilities"]
        result = {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}, "resources": {"subscribe": True}},
            "serverInfo": {"name": "child", "version": "1"},
        }
        reply = {"result": result}
    elif message["method"] == "tools/call":
        facts = {"pid": os.getpid(), "cwd": os.getcwd(), "name": os.environ.get("CHILD_NAME")}
        text = params["arguments"].get("text") or json.dumps({**facts, "client": capabilities})
        reply = {"result": {"content": [{"type": "text", "text": text}]}}
    elif message["method"] == "resources/subscribe":
        reply = {"result": {}}
    else:
        reply = {"error": {"code": -32601, "message": "No such method"}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
time.sleep(float(os.environ.get("EXIT_DELAY", 0)))
