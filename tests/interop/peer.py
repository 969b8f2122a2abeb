"""What the tests need of an official Python client, whichever SDK and era it is."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import anyio

HEADERS = {"Authorization": f"Bearer {token}"} if (token := os.getenv("MCP_TOKEN")) else {}


class ToolError(Exception):
    """A result with `isError`."""


@dataclass
class Peer(ABC):
    """A connected client, and what the server has told it."""

    errors: list[Exception] = field(default_factory=list)
    logs: list[object] = field(default_factory=list)
    progress: list[float] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    updates: list[str] = field(default_factory=list)
    session_id: str | None = None

    @abstractmethod
    async def tool_names(self) -> list[str]: ...

    @abstractmethod
    async def call(self, name: str, **arguments: object) -> str:
        """Returns the result's text. Cancelling the task cancels the call."""

    @abstractmethod
    async def subscribe(self, uri: str) -> None: ...

    @abstractmethod
    async def set_log_level(self, level: Any) -> None: ...

    async def on_log(self, params: Any) -> None:
        self.logs.append(params.data)

    async def on_progress(self, progress: float, total: float | None, message: str | None) -> None:
        self.progress.append(progress)

    async def on_response(self, response: Any) -> None:
        self.session_id = response.headers.get("Mcp-Session-Id", self.session_id)

    def answer(self, params: Any) -> dict[str, object]:
        """Fills in an elicitation's one required field."""
        self.questions.append(params.message)
        required = params.model_dump(by_alias=True)["requestedSchema"]["required"]
        return {"action": "accept", "content": {required[0]: f"re: {params.message}"}}


def sample(params: Any) -> dict[str, object]:
    content = {"type": "text", "text": f"re: {params.messages[0].content.text}"}
    return {"role": "assistant", "model": "mirror", "content": content}


def text_of(result: Any) -> str:
    fields = result.model_dump(by_alias=True)
    text = "\n".join(block.get("text", "") for block in fields["content"])
    if fields["isError"]:
        raise ToolError(text)
    return text


async def eventually(read: Callable[[], object], expected: object) -> None:
    with anyio.move_on_after(30):
        while read() != expected:
            await anyio.sleep(0.025)
    assert read() == expected
