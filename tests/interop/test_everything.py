"""The reference server-everything, which speaks only the handshake era, through the bridge."""

import os

import pytest
from peer import eventually

pytestmark = pytest.mark.anyio


async def test_progress_sampling_elicitation_and_subscriptions(connect, era):
    async with connect(era) as peer:
        assert await peer.call("get-sum", a=2, b=40) == "The sum of 2 and 40 is 42."

        text = await peer.call("trigger-long-running-operation", duration=0.3, steps=3)
        assert "Steps: 3" in text
        await eventually(lambda: peer.progress, [1, 2, 3])

        if os.getenv("SESSIONS_SHARE_CHILD") and era != "stateless":
            assert "trigger-elicitation-request" not in await peer.tool_names()
        else:
            text = await peer.call("trigger-sampling-request", prompt="a haiku")
            assert '"re: Resource trigger-sampling-request context: a haiku"' in text

            text = await peer.call("trigger-elicitation-request")
            [question] = peer.questions
            assert f"- Name: re: {question}" in text

        uri = "demo://resource/dynamic/text/9"
        await peer.subscribe(uri)
        assert (await peer.call("toggle-subscriber-updates")).startswith("Started")
        await eventually(lambda: set(peer.updates), {uri})
        assert (await peer.call("toggle-subscriber-updates")).startswith("Stopped")
