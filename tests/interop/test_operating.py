"""Clients that stay connected while the operator reloads or restarts the bridge."""

from pathlib import Path

import anyio
import pytest
from bridge import Bridge, child
from peer import eventually

pytestmark = pytest.mark.anyio


@pytest.fixture
async def bridge(tmp_path):
    bridge = Bridge(tmp_path)
    yield bridge
    await bridge.stop()


async def choose_what_to_hear(peer):
    await peer.set_log_level("error")
    await peer.subscribe("test://before")
    await peer.subscribe("test://after")


async def hears_what_it_chose(peer, text):
    """The child logs at `info` and then at `error`, and updates the resource named `text`."""
    assert await peer.call("stir", text=text) == text
    await eventually(lambda: peer.logs, [f"error: {text}"])
    await eventually(lambda: peer.updates, [f"test://{text}"])
    peer.logs.clear()
    peer.updates.clear()


async def test_a_reload_adds_removes_and_changes_servers(sdk, streamable_era, bridge):
    era = streamable_era
    await bridge.start({"removed": child("1"), "changed": child("1"), "kept": child("1")})
    async with (
        sdk.connect(bridge.url("kept"), era) as kept,
        sdk.connect(bridge.url("changed"), era) as changed,
        sdk.connect(bridge.url("removed"), era) as removed,
    ):
        kept_pid, *old_pids = [await peer.call("pid") for peer in (kept, changed, removed)]
        assert "since-1" in await changed.tool_names()
        session_id = changed.session_id
        if era == "session":
            await choose_what_to_hear(changed)
            await hears_what_it_chose(changed, "before")

        await bridge.reload({"added": child("3"), "kept": child("1"), "changed": child("2")})

        assert await kept.call("pid") == kept_pid
        assert await changed.tool_names() == ["edition", "pid", "since-2", "stir"]
        assert await changed.call("edition") == "2"
        assert changed.session_id == session_id
        if era == "session":
            await hears_what_it_chose(changed, "after")
        async with sdk.connect(bridge.url("added"), era) as added:
            assert await added.call("edition") == "3"
        with pytest.raises(sdk.RpcError, match=r"(?i)not found|removed|terminated"):
            await removed.call("pid")
        await eventually(lambda: [pid for pid in old_pids if Path("/proc", pid).exists()], [])
        assert kept.errors == changed.errors == []


async def test_a_session_outlives_a_restart(sdk, streamable_era, bridge):
    await bridge.start({"notes": child("1")})
    async with sdk.connect(bridge.url("notes"), streamable_era) as peer:
        pid = await peer.call("pid")
        session_id = peer.session_id
        assert bool(session_id) == (streamable_era == "session")
        if session_id:
            await choose_what_to_hear(peer)
            await hears_what_it_chose(peer, "before")

        await bridge.restart()

        assert await peer.call("pid") != pid
        assert peer.session_id == session_id
        if session_id:
            # Once its stream is back, it is told that what it watches may have changed meanwhile.
            await eventually(lambda: sorted(peer.updates), ["test://after", "test://before"])
            peer.updates.clear()
            await hears_what_it_chose(peer, "after")
        assert peer.errors == []


async def test_a_stateful_servers_client_gets_a_session_and_one_child(sdk, bridge):
    await bridge.start({"browser": child("1", stateful=True)})
    async with sdk.connect(bridge.url("browser"), "fallback") as peer:
        pids = []

        async def call():
            pids.append(await peer.call("pid"))

        async with anyio.create_task_group() as tasks:
            for _ in range(8):
                tasks.start_soon(call)
        assert peer.session_id
        assert len(set(pids)) == 1
        await eventually(lambda: bridge.status()["browser"]["children"], 1)
        assert bridge.status()["browser"]["sessions"] == 1
