"""Runs each test with whichever `mcp` is installed, in every era it speaks, against $MCP_URL."""

import os
from functools import partial
from importlib import import_module
from importlib.metadata import version

import pytest

sdk = import_module(f"client_v{version('mcp').split('.')[0]}")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(name="sdk")
def sdk_fixture():
    return sdk


@pytest.fixture
def url():
    return os.environ["MCP_URL"]


@pytest.fixture
def connect(url):
    return partial(sdk.connect, url)


@pytest.fixture
def eras():
    return sdk.ERAS


@pytest.fixture(params=sdk.ERAS)
def era(request):
    return request.param


@pytest.fixture(params=[era for era in sdk.ERAS if era != "sse"])
def streamable_era(request):
    return request.param
