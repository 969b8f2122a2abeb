"""A client that gives up looks the same whether or not the server heard, so this reads the
server's metrics. Nothing else may be using the server."""

from functools import partial
from urllib.parse import urljoin
from urllib.request import urlopen

import anyio
import pytest
from peer import eventually

pytestmark = pytest.mark.anyio


async def test_a_sleep_holds_up_nothing_and_can_be_cancelled(connect, era, url):
    def calls_in_flight():
        with urlopen(urljoin(url, "/metrics"), timeout=30) as page:
            samples = dict(line.split() for line in page if not line.startswith(b"#"))
        return int(samples[b"mcploop_calls_in_flight"])

    async with connect(era) as peer:
        await eventually(calls_in_flight, 0)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(partial(peer.call, "sleep", ms=600_000))
            await eventually(calls_in_flight, 1)
            assert await peer.call("echo", text="meanwhile") == "meanwhile"
            tasks.cancel_scope.cancel()
        await eventually(calls_in_flight, 0)
        assert await peer.call("echo", text="after") == "after"
