"""The npm packages: one that holds a platform's binary, and the launcher that picks among those."""

import json
import shutil
import subprocess
from pathlib import Path

from project import DESCRIPTION, HERE, PLATFORMS, VERSION, WORKSPACE, Platform, copy_text, write


def name_of(platform: Platform) -> str:
    return f"mcploop-{platform.os}-{platform.cpu}"


def pack_binary(platform: Platform, binary: Path, folder: Path) -> Path:
    shutil.copy(binary, folder)
    fields = {
        "description": f"The mcploop binary for {platform.target}. Install mcploop, not this",
        "os": [platform.os],
        "cpu": [platform.cpu],
        # Yarn would leave it in a zip file, from which it cannot be run.
        "preferUnplugged": True,
    }
    if platform.os == "linux":
        fields["libc"] = ["glibc"]
    return pack(name_of(platform), fields, folder)


def pack_launcher(folder: Path) -> Path:
    copy_text(HERE / "launcher.cjs", folder)
    fields = {
        "description": DESCRIPTION,
        "keywords": WORKSPACE["keywords"],
        "bin": {"mcploop": "launcher.cjs"},
        "engines": {"node": ">=20"},
        "optionalDependencies": {name_of(platform): VERSION for platform in PLATFORMS},
    }
    return pack("mcploop", fields, folder)


def pack(name: str, fields: dict[str, object], folder: Path) -> Path:
    manifest = {"name": name, "version": VERSION, "license": WORKSPACE["license"], **fields}
    write(folder / "package.json", json.dumps(manifest, indent=2) + "\n")
    # On Windows it is npm.cmd, which only a search finds.
    npm = shutil.which("npm") or "npm"
    subprocess.run([npm, "pack", "--loglevel=warn"], cwd=folder, check=True, stdout=subprocess.PIPE)
    return folder / f"{name}-{VERSION}.tgz"
