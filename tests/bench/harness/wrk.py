"""`echo` calls from wrk."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from client import CONNECTIONS, WrongReply, call
from servers import FLOORS, Server

MOST_CALLS = 5_000_000

Sample = dict[str, float]


def run_calls(
    server: Server,
    sessions: Sequence[str] | None,
    seconds: float,
    padding: str = "",
    most: int = MOST_CALLS,
    tool: str = "echo",
) -> Sample:
    """Calls for `seconds`, or `most` times, on each session in turn or with none.

    The text of a call is its id and then `padding`.
    """
    ids = server.take_ids(most)
    # The script puts a session, an id and that id again at the three marks.
    text = f"{ids[0]}{padding}"
    request = call("@" if sessions else None, ids[0], text, tool, server.token, server.path)
    request = request.replace(b"%d" % ids[0], b"@")
    if not sessions:
        request = request.replace(b"\r\n", b"@\r\n", 1)
    # The script ends the run. This only bounds it.
    limit = f"{round(seconds) + 20}s"
    with TemporaryDirectory() as folder:
        Path(folder, "request").write_bytes(request)
        Path(folder, "sessions").write_text("\n".join(sessions or []) + "\n")
        Path(folder, "padding").write_text(json.dumps(padding)[1:-1])
        command = [
            *("wrk", "--threads", "1", "--connections", str(CONNECTIONS)),
            *("--duration", limit, "--timeout", limit),
            *("--script", str(Path(__file__).with_name("calls.lua"))),
            *(f"http://127.0.0.1:{server.port}", "--", folder, str(ids[0]), str(most)),
            *(str(seconds), "fixed" if server.name in FLOORS else "echo"),
        ]
        before = server.cpu_us()
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        cpu = server.cpu_us() - before
    *numbers, wrong = output.partition("RESULT\t")[2].split("\t", 5)
    calls, elapsed, p50, p99, failures = map(float, numbers)
    if wrong.strip() or failures or not elapsed:
        raise WrongReply(f"{server.name} answered wrongly or not at all:\n{output}")
    return {"value": cpu / calls, "rate": calls / elapsed, "p50": p50, "p99": p99}
