"""The archive: the binary with its completions and man pages, and on Linux a Dockerfile."""

import shutil
import tarfile
from pathlib import Path

import completions
import manual
from help_text import Help
from project import HERE, Platform, copy_text, write


def build(platform: Platform, binary: Path, help: Help, folder: Path) -> Path:
    """Fills `folder`, and returns an archive of it that has the same name."""
    shutil.copy(binary, folder)
    for name, script in completions.scripts(help).items():
        write(folder / "completions" / name, script)
    for name, page in manual.pages(help).items():
        write(folder / "man" / "man1" / name, page)
    if platform.os == "linux":
        copy_text(HERE / "Dockerfile", folder)
    if platform.os == "win32":
        return Path(shutil.make_archive(str(folder), "zip", folder.parent, folder.name))
    path = Path(f"{folder}.tar.gz")
    with tarfile.open(path, "w:gz") as files:
        files.add(folder, folder.name, filter=without_owner)
    return path


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Unpacked by root, the files would belong to whoever has the builder's user id."""
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry
