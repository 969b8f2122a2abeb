"""The Python host under uvicorn: the official Python client, and clients that misbehave."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryFile

import pytest
from asgi import Mcp
from mcp import Client, types

HERE = Path(__file__).parent
META = {
    "progressToken": 1,
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {
        "extensions": {"io.modelcontextprotocol/tasks": {}}
    },
}


@contextmanager
def running(app):
    with socket.create_server(("127.0.0.1", 0)) as listener, TemporaryFile("w+") as log:
        # Every connection inherits it, so the kernel hides little of a client that does not read.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
        command = [sys.executable, "-m", "uvicorn", "--app-dir", str(HERE), app]
        command += ["--fd", str(listener.fileno()), "--no-access-log"]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()], stderr=log)
        try:
            yield process, listener.getsockname()[1], log
        finally:
            process.kill()
            process.wait()
            log.seek(0)
            print(log.read())


@pytest.fixture(scope="module")
def port():
    with running("probe:app") as (_, port, _):
        yield port


def connect(port):
    return closing(HTTPConnection("127.0.0.1", port, timeout=30))


def post(connection, method, params, path="/mcp", **headers):
    headers |= {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method}
    headers |= {
        "Content-Type": "application/json",
        "Mcp-Name": params.get("name") or params.get("taskId", ""),
    }
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": META}}
    connection.request("POST", path, json.dumps(body), headers)


def begin(connection, tool, **arguments):
    post(connection, "tools/call", {"name": tool, "arguments": arguments})


def call(port, tool, **arguments):
    with connect(port) as connection:
        begin(connection, tool, **arguments)
        return json.load(connection.getresponse())["result"]


def flood_once(port, condition):
    """The state of the latest `flood`, as soon as it meets the condition."""
    deadline = time.monotonic() + 30
    while not condition(state := call(port, "state")["structuredContent"]):
        assert time.monotonic() < deadline, state
        time.sleep(0.02)
    return state


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_uses_the_notes(mode):
    async def on_elicit(*_):
        return types.ElicitResult(action="decline")

    async def use(url):
        async with Client(url, mode=mode, elicitation_callback=on_elicit) as client:
            written = await client.call_tool("write", {"name": "a b", "text": "é"})
            assert written.structured_content == {"notes": 1}
            read = await client.read_resource("notes://note/a%20b")
            assert read.model_dump()["contents"][0]["text"] == "é"
            prompt = await client.get_prompt("review", {"name": "a b"})
            assert prompt.model_dump()["messages"][0]["content"]["text"].endswith("é")
            kept = await client.call_tool("delete", {"name": "a b"})
            assert kept.model_dump()["content"][0]["text"] == "Kept"
            assert (await client.call_tool("echo", {"text": 5})).is_error

    with running("notes:app") as (_, port, _):
        asyncio.run(use(f"http://127.0.0.1:{port}/mcp"))


def test_a_slow_reader_holds_its_handler_back_and_misses_nothing(port):
    with connect(port) as connection:
        begin(connection, "flood", name="slow", steps=3000)
        state = flood_once(port, lambda state: state["name"] == "slow" and state["is_waiting"])
        for _ in range(10):
            assert call(port, "state")["structuredContent"]["sent"] < 1000
        events = connection.getresponse().read().decode().split("data: ")[1:]
    *reports, result = [json.loads(event.split("\n")[0]) for event in events]
    assert [report["params"]["progress"] for report in reports] == list(range(3000))
    assert "result" in result and not state["is_cancelled"]


def test_a_reader_that_leaves_while_it_is_behind_cancels_its_handler(port):
    with connect(port) as connection:
        begin(connection, "flood", name="left", steps=3000)
        flood_once(port, lambda state: state["name"] == "left" and state["is_waiting"])
    flood_once(port, lambda state: state["is_cancelled"])


def test_a_reader_that_never_reads_is_given_up():
    with running("probe:impatient") as (_, port, _), connect(port) as connection:
        begin(connection, "flood", name="stuck", steps=3000)
        flood_once(port, lambda state: state["is_cancelled"])


def test_a_timer_keeps_a_quiet_call_alive_and_a_disconnect_cancels_it():
    with running("probe:impatient") as (_, port, _):
        with connect(port) as connection:
            begin(connection, "flood", name="quiet", steps=0, then_sleep=60)
            response = connection.getresponse()
            assert [response.readline()[:1] for _ in range(3)] == [b":", b"\n", b":"]
            response.close()
        flood_once(port, lambda state: state["is_cancelled"])


@pytest.mark.parametrize(("piece", "status"), [(b"{", 408), (b" " * 20_000, 413)])
def test_a_body_that_stalls_or_has_no_end_is_refused(piece, status):
    with running("probe:impatient") as (_, port, _), connect(port) as connection:
        connection.putrequest("POST", "/mcp")
        connection.putheader("Content-Type", "application/json")
        connection.putheader("Transfer-Encoding", "chunked")
        connection.endheaders(b"%x\r\n%s\r\n" % (len(piece), piece))
        assert connection.getresponse().status == status


def test_a_task_outlives_its_request(port):
    task, deadline = call(port, "later"), time.monotonic() + 30
    with connect(port) as connection:
        while task["status"] == "working" and time.monotonic() < deadline:
            post(connection, "tasks/get", {"taskId": task["taskId"]})
            task = json.load(connection.getresponse())["result"]
    assert task["result"]["content"][0]["text"] == "At last"


def test_a_handlers_bug_is_not_shown_to_the_client(port):
    for tool in ("raises", "returns_junk"):
        result = call(port, tool)
        assert result["isError"] and result["content"][0]["text"] == "The handler failed"


def test_a_handler_sees_no_requests_context_variables(port):
    assert call(port, "user")["content"][0]["text"] == "nobody"


def test_a_float_may_be_written_as_an_integer(port):
    assert call(port, "number", x=2)["content"][0]["text"] == "2.0"
    for wrong in (True, "2", 10**400):
        assert call(port, "number", x=wrong)["content"][0]["text"] == "`x` must be of type float"


@pytest.mark.parametrize(("name", "value"), [("authentication", "host"), ("layer", "bytes")])
def test_a_setting_that_the_host_makes_itself_is_refused(name, value):
    with pytest.raises(ValueError, match=name):
        Mcp(name="a", version="1", **{name: value})


@pytest.fixture(scope="module")
def site():
    with running("probe:site") as (_, port, _):
        yield port


@pytest.mark.parametrize("path", ["/api/mcp", "/guarded/mcp"])
def test_it_is_mounted_in_starlette_behind_middleware(site, path):
    with connect(site) as connection:
        post(connection, "tools/list", {}, path)
        assert json.load(connection.getresponse())["result"]["tools"]
        flood = {"name": "flood", "arguments": {"name": path, "steps": 50}}
        post(connection, "tools/call", flood, path)
        events = connection.getresponse().read()
        assert events.count(b"notifications/progress") == 50 and b"Flooded" in events


@pytest.mark.parametrize("token", ["hangs", "cancelled"])
def test_an_authenticator_that_gives_no_verdict_means_503(site, token):
    with connect(site) as connection:
        post(connection, "tools/list", {}, "/guarded/mcp", Authorization=f"Bearer {token}")
        assert connection.getresponse().status == 503


def test_sigterm_ends_a_listener_and_lets_a_call_finish():
    with (
        running("probe:app") as (process, port, log),
        connect(port) as listener,
        connect(port) as caller,
    ):
        post(listener, "subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        stream = listener.getresponse()
        begin(caller, "flood", name="last", steps=1, then_sleep=1)
        response = caller.getresponse()
        process.terminate()
        assert b"acknowledged" in stream.read()
        assert b"Flooded" in response.read()
        # uvicorn raises the signal again once it has stopped.
        assert process.wait(30) == -signal.SIGTERM
        log.seek(0)
        assert "Application shutdown complete" in log.read()
