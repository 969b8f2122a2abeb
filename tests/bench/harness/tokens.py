"""What an issuer's token costs beside a listed one, and what a flood of bad ones does to others."""

import base64
import json
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from client import CONNECTIONS, Connection, WrongReply, call
from servers import DEMO, Server, running
from turns import Load, Pace, Rows, compare
from wrk import Sample, run_calls

LISTED, SIGNED = "a listed token", "a JWT"
PUBLIC, SECRET = "https://mcp.example", "5" * 64


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _openssl(*arguments: str | Path, text: str = "") -> bytes:
    command = ["openssl", *arguments]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout


def _sign(key: Path, issuer: str) -> str:
    """A token of about 1,000 bytes, as Keycloak's are."""
    claims = {"iss": issuer, "sub": "ann", "aud": f"{PUBLIC}/mcp", "exp": time.time() + 3600}
    claims |= {"scope": "openid profile mcp", "groups": [f"department-{n}" for n in range(20)]}
    parts = ({"alg": "RS256", "kid": "1"}, claims)
    signed = ".".join(_encode(json.dumps(part).encode()) for part in parts)
    return f"{signed}.{_encode(_openssl('dgst', '-sha256', '-sign', key, text=signed))}"


@contextmanager
def _issuer(key: Path) -> Iterator[str]:
    modulus = _openssl("rsa", "-in", key, "-noout", "-modulus").decode().partition("=")[2]
    jwk = {"kty": "RSA", "kid": "1", "e": "AQAB", "n": _encode(bytes.fromhex(modulus))}

    class Handler(BaseHTTPRequestHandler):
        """One document is both the metadata and the keys."""

        def do_GET(self) -> None:
            page = json.dumps({"issuer": url, "jwks_uri": url, "keys": [jwk]})
            self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{page}".encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()


@contextmanager
def serving_tokens(kind: str, under: Sequence[str] = ()) -> Iterator[tuple[Server, str]]:
    """Yields a server that is called with that kind of token, and a forgery of one."""
    with TemporaryDirectory() as folder, ExitStack() as stack:
        key, tokens = Path(folder, "key"), Path(folder, "tokens")
        tokens.write_text(f"bob {SECRET}\n")
        flags, token, forged = ["--token-file", str(tokens), "--quiet"], SECRET, "6" * 64
        if kind == SIGNED:
            key.write_bytes(_openssl("genrsa", "2048"))
            issuer = stack.enter_context(_issuer(key))
            flags += ["--public-url", PUBLIC, "--oauth-issuer", issuer]
            token = _sign(key, issuer)
            key.write_bytes(_openssl("genrsa", "2048"))
            # With a first byte of zero it is below the modulus, so refusing it takes all the work.
            signed, _, signature = _sign(key, issuer).rpartition(".")
            forged = f"{signed}.AA{signature[2:]}"
        server = stack.enter_context(running(DEMO, flags, under))
        server.token = token
        yield server, forged


@contextmanager
def serving_token(kind: str, under: Sequence[str] = ()) -> Iterator[Server]:
    with serving_tokens(kind, under) as (server, _):
        yield server


def _beside_flood(server: Server, forged: str, seconds: float) -> Sample:
    """The latency of one client's calls while wrk sends a forged token."""
    command = ["wrk", "--threads", "1", "--connections", str(CONNECTIONS)]
    command += ["--duration", f"{round(seconds) + 1}s", "-H", f"Authorization: Bearer {forged}"]
    url, waits = f"http://127.0.0.1:{server.port}/metrics", []
    with (
        subprocess.Popen([*command, url], stdout=subprocess.PIPE, text=True) as flood,
        closing(Connection(server)) as connection,
    ):
        time.sleep(0.2)
        end = time.monotonic() + seconds
        while (start := time.monotonic()) < end:
            connection.send(call(None, 1, "hello", token=server.token))
            connection.receive().result(1)
            waits.append((time.monotonic() - start) * 1e6)
        output = flood.communicate()[0]
    sent = output.partition(" requests in")[0].split()[-1]
    if f"Non-2xx or 3xx responses: {sent}\n" not in output:
        raise WrongReply(f"not every forgery was refused:\n{output}")
    rate = float(output.partition("Requests/sec:")[2].split()[0])
    return {"value": median(waits), "rate": rate, "p99": sorted(waits)[len(waits) * 99 // 100]}


def tokens(_: Sequence[str], pace: Pace) -> Rows:
    with ExitStack() as stack:
        kinds = {kind: stack.enter_context(serving_tokens(kind)) for kind in (LISTED, SIGNED)}
        loads: dict[str, Load] = {k: partial(run_calls, it[0], None) for k, it in kinds.items()}
        yield "token", compare(loads, pace)
        loads = {kind: partial(_beside_flood, *it) for kind, it in kinds.items()}
        yield "token-flood", compare(loads, pace)
