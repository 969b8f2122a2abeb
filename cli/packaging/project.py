"""The checkout, and the platforms that a release has."""

import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
MANIFEST = ROOT / "cli" / "Cargo.toml"
WORKSPACE = tomllib.loads((ROOT / "Cargo.toml").read_text("utf-8"))["workspace"]["package"]
VERSION: str = WORKSPACE["version"]
DESCRIPTION: str = tomllib.loads(MANIFEST.read_text("utf-8"))["package"]["description"]


@dataclass(frozen=True)
class Platform:
    """Rust's name for it, and Node's."""

    target: str
    os: str
    cpu: str

    @property
    def program(self) -> str:
        return "mcploop.exe" if self.os == "win32" else "mcploop"


PLATFORMS = [
    Platform("x86_64-unknown-linux-gnu", "linux", "x64"),
    Platform("aarch64-unknown-linux-gnu", "linux", "arm64"),
    Platform("x86_64-apple-darwin", "darwin", "x64"),
    Platform("aarch64-apple-darwin", "darwin", "arm64"),
    Platform("x86_64-pc-windows-msvc", "win32", "x64"),
    Platform("aarch64-pc-windows-msvc", "win32", "arm64"),
]


def output(*command: str | Path) -> str:
    """What a command prints when it is run in the checkout."""
    return subprocess.check_output(command, cwd=ROOT, encoding="utf-8")


def write(path: Path, text: str) -> None:
    """Writes UTF-8 with LF line ends, on Windows too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8", newline="\n")


def copy_text(source: Path, folder: Path) -> None:
    """Git on Windows may have checked it out with CRLF, which breaks a `#!` line."""
    write(folder / source.name, source.read_text("utf-8"))
