"""The reference server-filesystem through the bridge, confined to $SHARED_DIR."""

import os
from pathlib import Path
from uuid import uuid4

import pytest

pytestmark = pytest.mark.anyio


async def test_a_file_is_written_and_read_back(connect, era):
    path = Path(os.environ["SHARED_DIR"], f"{uuid4()}.txt")
    content = f"{era} é 🦀\r\n" * 10_000
    async with connect(era) as peer:
        await peer.call("write_file", path=str(path), content=content)
        assert path.read_bytes() == content.encode()
        assert await peer.call("read_text_file", path=str(path)) == content
