"""The official Python client, 2.x."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from urllib.parse import urljoin

import httpx2
from login import Login
from mcp import Client, MCPError, types
from mcp.client.auth import OAuthClientProvider
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult
from peer import HEADERS, Peer, sample, text_of

ERAS = ["stateless", "session", "sse"]
RpcError = MCPError


class PeerV2(Peer):
    client: Client
    stack: AsyncExitStack

    async def tool_names(self) -> list[str]:
        return [tool.name for tool in (await self.client.list_tools()).tools]

    async def call(self, name: str, **arguments: object) -> str:
        return text_of(await self.client.call_tool(name, arguments, None, self.on_progress))

    async def subscribe(self, uri: str) -> None:
        if self.client.protocol_version == "2026-07-28":
            await self.stack.enter_async_context(self.client.listen(resource_subscriptions=[uri]))
        else:
            await self.client.subscribe_resource(uri)

    async def set_log_level(self, level: Any) -> None:
        await self.client.set_logging_level(level)

    async def on_elicit(self, context: Any, params: Any) -> types.ElicitResult:
        return types.ElicitResult.model_validate(self.answer(params))

    async def on_sample(self, context: Any, params: Any) -> types.CreateMessageResult:
        return types.CreateMessageResult.model_validate(sample(params))

    async def on_message(self, message: object) -> None:
        if isinstance(message, types.ResourceUpdatedNotification):
            self.updates.append(message.params.uri)
        elif isinstance(message, Exception):
            self.errors.append(message)


def oauth(url: str, login: Login) -> OAuthClientProvider:
    async def callback() -> AuthorizationCodeResult:
        return AuthorizationCodeResult.model_validate(login.answer)

    return OAuthClientProvider(url, login.metadata, login, login.visit, callback)


@asynccontextmanager
async def connect(
    url: str, era: str, command: Sequence[str] = (), login: Login | None = None
) -> AsyncIterator[Peer]:
    """Besides ERAS there is `fallback`: a client of both eras that must end up in a session."""
    peer = PeerV2()
    url = urljoin(url, "sse") if era == "sse" else url
    auth = oauth(url, login) if login else None
    async with AsyncExitStack() as peer.stack:
        if command:
            transport = stdio_client(StdioServerParameters(command=command[0], args=[*command[1:]]))
        elif era == "sse":
            transport = sse_client(url, HEADERS, auth=auth, max_sse_event_size=None)
        else:
            http = httpx2.AsyncClient(
                headers=HEADERS, auth=auth, timeout=60, event_hooks={"response": [peer.on_response]}
            )
            await peer.stack.enter_async_context(http)
            transport = streamable_http_client(url, http_client=http, max_sse_event_size=None)
        client = Client(
            transport,
            # The default probes with server/discover, over HTTP+SSE too.
            mode="legacy" if era == "session" else "auto",
            elicitation_callback=peer.on_elicit,
            sampling_callback=peer.on_sample,
            logging_callback=peer.on_log,
            log_level="info",
            message_handler=peer.on_message,
        )
        peer.client = await peer.stack.enter_async_context(client)
        if era != "sse":
            assert client.protocol_version == ("2026-07-28" if era == "stateless" else "2025-11-25")
        yield peer
