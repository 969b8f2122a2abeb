"""What an application gives the OAuth code of either Python SDK: storage, and a browser."""

import os
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

import anyio
from mcp.shared.auth import OAuthClientInformationFull, OAuthClientMetadata, OAuthToken

# The browser stops short of it, so nothing listens there.
CALLBACK = "http://127.0.0.1/callback"


@dataclass
class Login:
    tokens: OAuthToken | None = None
    client: OAuthClientInformationFull | None = None
    #: The query of each authorization request, and of the last redirect back.
    requests: list[dict[str, str]] = field(default_factory=list)
    answer: dict[str, str] = field(default_factory=dict)

    @property
    def metadata(self) -> OAuthClientMetadata:
        return OAuthClientMetadata.model_validate(
            {"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
        )

    async def visit(self, url: str) -> None:
        self.requests.append(dict(parse_qsl(urlsplit(url).query)))
        browser = await anyio.run_process([os.environ["BROWSER"], url, CALLBACK], stderr=None)
        self.answer = dict(parse_qsl(urlsplit(browser.stdout.decode().strip()).query))

    async def get_tokens(self) -> OAuthToken | None:
        return self.tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self.tokens = tokens

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self.client

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self.client = client_info
