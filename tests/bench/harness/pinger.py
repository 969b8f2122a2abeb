"""The longest that a client waits while the server is busy with something else."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from client import WrongReply
from servers import CLIENT_CORE, TOOLS, Server

# Whatever else has work to do shares the pinger's core, and gives way as soon as that wakes.
BEHIND_PINGER = ["taskset", "--cpu-list", str(CLIENT_CORE), "chrt", "--idle", "0"]

T = TypeVar("T")


def _give_way() -> None:
    # On Linux this is a setting of the thread, which could not be undone without privileges.
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def longest_wait(
    server: Server, session: str | None, work: Callable[[], T], *, ends_server: bool = False
) -> tuple[float, T]:
    """The longest wait in µs during `work`, for a `ping` or else for /healthz, and its result."""

    def timed_work() -> tuple[int, T]:
        return time.monotonic_ns(), work()

    command = [str(TOOLS / "pinger"), str(server.port), *([session] if session else [])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as pinger:
        assert pinger.stdin and pinger.stdout
        pinger.stdout.readline()
        with ThreadPoolExecutor(1, initializer=_give_way) as executor:
            start, result = executor.submit(timed_work).result()
        pinger.stdin.close()
        output = pinger.stdout.read()
    if pinger.returncode:
        raise WrongReply(f"{server.name} answered the pinger wrongly or not at all")
    findings = json.loads(output)
    if findings["was_refused"] != ends_server:
        raise WrongReply(f"the port of {server.name} is {'open' if ends_server else 'closed'}")
    return max(findings["first_ns"] - start, findings["longest_ns"]) / 1000, result
