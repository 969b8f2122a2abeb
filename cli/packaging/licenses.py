"""The licences of the libraries in the binary, most of which ask to be passed on with it."""

import json
import re
from pathlib import Path

from project import Platform, output

NOTICE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def third_party(platform: Platform) -> str:
    """Each text once, under the crates that have it."""
    # Unlike `cargo metadata`, this leaves out what only the workspace's other crates need.
    edges = ["--edges", "normal,no-proc-macro", "--prefix", "none"]
    tree = output("cargo", "tree", "--locked", "-p", "mcploop", "--target", platform.target, *edges)
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    options = ["--locked", "--format-version", "1", "--filter-platform", platform.target]

    users: dict[str, list[str]] = {}
    for crate in json.loads(output("cargo", "metadata", *options))["packages"]:
        name = f"{crate['name']} v{crate['version']}"
        if name in linked and crate["source"]:
            texts = notices(Path(crate["manifest_path"]).parent)
            for text in texts or ["These crates come with no text of their licence."]:
                users.setdefault(text, []).append(f"{name} ({crate['license']})")
    rule = "=" * 80
    return "\n".join("\n".join([rule, *names, rule, "", text, ""]) for text, names in users.items())


def notices(crate: Path) -> list[str]:
    # One folder down is where a crate keeps the C library that it wraps.
    files = sorted([*crate.glob("*"), *crate.glob("*/*")])
    found = (file for file in files if NOTICE.match(file.name) and file.is_file())
    return list(dict.fromkeys(file.read_text("utf-8", "replace").strip() for file in found))
