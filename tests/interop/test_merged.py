"""The real servers of tests/deploy/merged, at one URL."""

import json
import os
from pathlib import Path

import pytest

pytestmark = pytest.mark.anyio


async def test_each_server_is_listed_and_called(connect, era):
    calls = json.loads(Path(os.environ["BOX"], "calls.json").read_text())
    async with connect(era) as peer:
        names = await peer.tool_names()
        assert {name.partition("__")[0] for name in names} == {call["server"] for call in calls}
        for call in calls:
            name = f"{call['server']}__{call['tool']}"
            assert name in names
            assert call["expected"] in await peer.call(name, **call["args"])
        assert peer.errors == []


async def test_a_listed_resource_is_read(connect, era):
    """1.x parses each URI, and sends it back in its own spelling."""
    async with connect(era) as peer:
        client = getattr(peer, "session", None) or peer.client
        resources = (await client.list_resources()).resources
        [uri] = [resource.uri for resource in resources if resource.name == "features.md"]
        [content] = (await client.read_resource(uri)).contents
        assert content.uri == uri
        assert content.text.startswith("# Everything Server")
