"""The official Python client, 1.x."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from urllib.parse import urljoin

import anyio
import httpx
from login import Login
from mcp import ClientSession, McpError, types
from mcp.client.auth import OAuthClientProvider
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from peer import HEADERS, Peer, sample, text_of
from pydantic import AnyUrl

ERAS = ["session", "sse"]
RpcError = McpError


class PeerV1(Peer):
    session: ClientSession

    async def tool_names(self) -> list[str]:
        return [tool.name for tool in (await self.session.list_tools()).tools]

    async def call(self, name: str, **arguments: object) -> str:
        # This SDK leaves it to its user to tell the server of a cancellation.
        params = types.CancelledNotificationParams(requestId=self.session._request_id)
        try:
            return text_of(await self.session.call_tool(name, arguments, None, self.on_progress))
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True):
                cancelled = types.CancelledNotification(params=params)
                await self.session.send_notification(types.ClientNotification(cancelled))
            raise

    async def subscribe(self, uri: str) -> None:
        await self.session.subscribe_resource(AnyUrl(uri))

    async def set_log_level(self, level: Any) -> None:
        await self.session.set_logging_level(level)

    async def on_elicit(self, context: Any, params: Any) -> types.ElicitResult:
        return types.ElicitResult.model_validate(self.answer(params))

    async def on_sample(self, context: Any, params: Any) -> types.CreateMessageResult:
        return types.CreateMessageResult.model_validate(sample(params))

    async def on_message(self, message: object) -> None:
        match message:
            case types.ServerNotification(root=types.ResourceUpdatedNotification(params=params)):
                self.updates.append(str(params.uri))
            case Exception():
                self.errors.append(message)


def oauth(url: str, login: Login) -> OAuthClientProvider:
    async def callback() -> tuple[str, str | None]:
        return login.answer["code"], login.answer["state"]

    return OAuthClientProvider(url, login.metadata, login, login.visit, callback)


@asynccontextmanager
async def connect(
    url: str, era: str, command: Sequence[str] = (), login: Login | None = None
) -> AsyncIterator[Peer]:
    peer = PeerV1()
    url = urljoin(url, "sse") if era == "sse" else url
    auth = oauth(url, login) if login else None
    async with AsyncExitStack() as stack:
        if command:
            server = StdioServerParameters(command=command[0], args=[*command[1:]])
            read, write = await stack.enter_async_context(stdio_client(server))
        elif era == "sse":
            read, write = await stack.enter_async_context(sse_client(url, HEADERS, auth=auth))
        else:
            http = httpx.AsyncClient(
                headers=HEADERS, auth=auth, timeout=60, event_hooks={"response": [peer.on_response]}
            )
            transport = streamable_http_client(
                url, http_client=await stack.enter_async_context(http)
            )
            read, write, _ = await stack.enter_async_context(transport)
        session = ClientSession(
            read,
            write,
            elicitation_callback=peer.on_elicit,
            sampling_callback=peer.on_sample,
            logging_callback=peer.on_log,
            message_handler=peer.on_message,
        )
        peer.session = await stack.enter_async_context(session)
        assert (await peer.session.initialize()).protocolVersion == "2025-11-25"
        yield peer
