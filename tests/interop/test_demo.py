"""The demo's tools, and the flows P5 to P7. Other clients may be using the server."""

import asyncio
import time
from contextlib import AsyncExitStack
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from peer import HEADERS, ToolError, eventually

pytestmark = pytest.mark.anyio

AWKWARD = 'a\r\n\r\ndata: "b" \\ \0 \x85 \u2028 é 🦀'


async def test_lists_the_tools(connect, era):
    async with connect(era) as peer:
        assert sorted(await peer.tool_names()) == ["announce", "ask", "count", "echo", "sleep"]


async def test_echo_returns_any_text(connect, era):
    async with connect(era) as peer:
        for text in ["", AWKWARD, "large " * 400_000]:
            assert await peer.call("echo", text=text) == text


async def test_a_bad_argument_is_a_tool_error_that_names_it(connect, era):
    async with connect(era) as peer:
        with pytest.raises(ToolError, match=r"\btext\b"):
            await peer.call("echo", text=5)


async def test_sleep_answers_later(connect, era):
    async with connect(era) as peer:
        start = time.monotonic()
        await peer.call("sleep", ms=400)
        assert time.monotonic() - start >= 0.39


async def test_count_reports_each_step(connect, era):
    async with connect(era) as peer:
        await peer.call("count", n=4, ms=20)
        await eventually(lambda: peer.progress, [1, 2, 3, 4])


async def test_ask_returns_the_clients_answer(connect, era):
    async with connect(era) as peer:
        assert await peer.call("ask", question=AWKWARD) == f"re: {AWKWARD}"
        assert peer.questions == [AWKWARD]


async def test_p5_a_client_receives_only_its_own_notifications(connect, era):
    async with connect(era) as one, connect(era) as two:
        peers = {"one": one, "two": two}
        await asyncio.gather(
            *(peers[name].call("announce", text=f"together {name}") for name in peers)
        )
        for name, peer in peers.items():
            await peer.call("announce", text=f"alone {name}")

        expected = [[f"together {name}", f"alone {name}"] for name in peers]
        await eventually(lambda: [one.logs, two.logs], expected)


async def test_p6_after_termination_a_fresh_connection_gets_a_new_session(connect, url):
    async with connect("session") as first:
        assert first.session_id
    headers = {**HEADERS, "Accept": "text/event-stream", "Mcp-Session-Id": first.session_id}
    with pytest.raises(HTTPError, match="404"):
        urlopen(Request(url, headers=headers), timeout=30)

    async with connect("session") as second:
        assert second.session_id not in (None, first.session_id)
        assert await second.call("echo", text="again") == "again"


async def test_p7_every_transport_is_served_at_once(connect, eras):
    async with AsyncExitStack() as stack:
        peers = {era: await stack.enter_async_context(connect(era)) for era in eras}
        calls = {
            f"{era} {turn}": peer.call("echo", text=f"{era} {turn}")
            for era, peer in peers.items()
            for turn in range(10)
        }
        assert await asyncio.gather(*calls.values()) == list(calls)
