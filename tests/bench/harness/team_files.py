"""Prepares the real servers for tests/deploy/merged, and writes its files into FOLDER.

plain.json  the servers as a user pastes them
team.json   the same with a team's settings and principals, and with servers that keep state
calls.json  a call to each server of plain.json
"""

import argparse
import json
import shlex
from pathlib import Path
from typing import Any

from servers import NODE_MODULES, TARGET
from team_servers import SERVERS, Call, install, launcher_settings, prepare

Entry = dict[str, Any]

# These two come with the other tests' packages.
INSTALLED = {
    "filesystem": [str(NODE_MODULES / ".bin/mcp-server-filesystem"), "."],
    "everything": [str(NODE_MODULES / ".bin/mcp-server-everything")],
}
BROWSE = Call("browser_navigate", {"url": "{page}"}, "Page URL: http://127.0.0.1")
# Debian's, which has no sandbox under root.
CHROMIUM = ["--executable-path", "/usr/bin/chromium", "--no-sandbox"]


def installed_two(folder: Path) -> dict[str, Entry]:
    prepare(folder, INSTALLED)
    return {name: entry(folder / name, words) for name, words in INSTALLED.items()}


def all_ten(folder: Path) -> dict[str, Entry]:
    prepare(folder, SERVERS)
    install(folder)
    entries = {
        name: entry(folder / name, shlex.split(server.command), **launcher_settings(offline=True))
        for name, server in SERVERS.items()
    }
    entries["playwright"]["args"] += CHROMIUM
    entries["memory"]["env"]["MEMORY_FILE_PATH"] = str(folder / "memory/graph.jsonl")
    return entries


def entry(cwd: Path, words: list[str], **env: str) -> Entry:
    return {"command": words[0], "args": words[1:], "cwd": str(cwd), "env": env}


def team(folder: Path, plain: dict[str, Entry]) -> Entry:
    shared = {"mcploop": {"share": "everyone"}}
    # Clients that shared a browser would cut each other's page loads short.
    unshared = {*INSTALLED, "playwright"}
    servers = {name: each if name in unshared else each | shared for name, each in plain.items()}
    stateful = {"notes": plain["everything"]}
    if "playwright" in plain:
        stateful["browser"] = plain["playwright"]
    prepare(folder, [*stateful, "jobs"])
    for name, each in stateful.items():
        servers[name] = each | {"cwd": str(folder / name), "mcploop": {"stateful": True}}
    # No real server has the tasks of 2026-07-28.
    servers["jobs"] = entry(
        folder / "jobs", [str(TARGET / "debug/examples/conformance"), "--stdio"]
    )
    ours = [f"{name}__*" for name in plain]
    principals = {
        "member": {"allow": ours},
        # Playwright calls tools read-only that take the name of a file to write.
        "reader": {"allow": [p for p in ours if p != "playwright__*"], "readOnly": True},
        "worker": {"allow": ["jobs__*"]},
        "owner": {"allow": ["*"]},
    }
    return {"mcpServers": servers, "mcploop": {"principals": principals}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("page", help="the URL at which FOLDER/filesystem/note.txt will be served")
    parser.add_argument("--ten", action="store_true", help="all ten, in place of two")
    arguments = parser.parse_args()
    folder = arguments.folder
    plain = all_ten(folder) if arguments.ten else installed_two(folder)
    calls = [
        {"server": name, **(SERVERS[name].call or BROWSE).to_json(arguments.page)} for name in plain
    ]
    files = {"plain": {"mcpServers": plain}, "team": team(folder, plain), "calls": calls}
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=1))


if __name__ == "__main__":
    main()
