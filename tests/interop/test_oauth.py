"""From a 401 to a tool call by the SDK's own OAuth code, at the merged URL and at a server's."""

from types import ModuleType
from urllib.parse import urljoin

import pytest
from login import Login

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("path", "tool"), [("mcp", "child__echo"), ("servers/child/mcp", "echo")])
async def test_logs_in(sdk: ModuleType, url: str, era: str, path: str, tool: str) -> None:
    login = Login()
    async with sdk.connect(urljoin(url, path), era, login=login) as peer:
        assert await peer.call(tool, text="hi") == "hi"
        assert peer.errors == []
    [request] = login.requests
    assert "mcp" in request["scope"].split()
