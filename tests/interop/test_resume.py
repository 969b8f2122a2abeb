"""The demo with --poll-after, which ends a session's streams while calls still run."""

import pytest
from peer import eventually

pytestmark = pytest.mark.anyio


async def test_nothing_is_lost_or_repeated_across_a_resume(connect):
    async with connect("session") as peer:
        assert await peer.call("count", n=8, ms=200) == "counted to 8"
        await eventually(lambda: peer.progress, [1, 2, 3, 4, 5, 6, 7, 8])
        # Several resumes in a row that bring no message.
        assert await peer.call("sleep", ms=4000) == "slept 4000 ms"
