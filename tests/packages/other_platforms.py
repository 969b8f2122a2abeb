"""Packs for the platforms that cannot be compiled here, around a stand-in for their binary.

other_platforms.py MCPLOOP FOLDER
"""

import sys
import zipfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "cli" / "packaging"))

import archive
import help_text
import npm_package
from project import PLATFORMS


def main(mcploop: Path, out: Path) -> None:
    help = help_text.read(mcploop)
    for platform in PLATFORMS:
        if (platform.os, platform.cpu) == ("linux", "x64"):
            continue
        folder = out / platform.target
        folder.mkdir(parents=True)
        binary = out / platform.program
        binary.write_text(f'#!/bin/sh\necho {platform.target} "$@"\n')
        binary.chmod(0o755)
        npm_package.pack_binary(platform, binary, folder)
        if platform.os == "win32":
            (folder / "zipped").mkdir()
            with zipfile.ZipFile(archive.build(platform, binary, help, folder / "zipped")) as files:
                assert files.read("zipped/mcploop.exe") == binary.read_bytes()


main(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
