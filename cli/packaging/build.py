# /// script
# requires-python = ">=3.11"
# dependencies = ["maturin==1.17.3", "ziglang==0.17.1; sys_platform == 'linux'"]
# ///
"""Builds what a release publishes for one platform: a wheel, npm packages and an archive."""

import argparse
import hashlib
import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import archive
import help_text
import licenses
import npm_package
import python_package
from project import HERE, PLATFORMS, ROOT, VERSION, Platform, copy_text, output, write


def main() -> None:
    platforms = {platform.target: platform for platform in PLATFORMS}
    parser = argparse.ArgumentParser(prog="uv run cli/packaging/build.py", description=__doc__)
    parser.add_argument("--target", choices=platforms, help="by default, this machine's")
    parser.add_argument("--out", type=Path, default=ROOT / "target" / "dist", help="[target/dist]")
    arguments = parser.parse_args()
    for tool in ("cargo", "rustc", "npm"):
        if not shutil.which(tool):
            raise ValueError(f"{tool} is needed, and is not on PATH")
    if not importlib.util.find_spec("maturin"):
        raise ValueError(f"maturin is missing; `{parser.prog}` installs it")
    host = output("rustc", "--print", "host-tuple").strip()
    target = arguments.target or host
    if target not in platforms:
        raise ValueError(f"a release has no {target}; give one of {', '.join(platforms)}")
    if not Path(output("rustc", "--print", "target-libdir", "--target", target).strip()).is_dir():
        raise ValueError(f"Rust has no library for that target; run `rustup target add {target}`")

    arguments.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=arguments.out) as scratch:
        for file in build(platforms[target], target == host, Path(scratch).resolve()):
            print(shutil.copy(file, arguments.out))
    write_checksums(arguments.out)


def build(platform: Platform, is_native: bool, scratch: Path) -> list[Path]:
    third_party = licenses.third_party(platform)

    def folder(name: str, has_binary: bool = True) -> Path:
        """A new folder with the files that every package has."""
        for source in (HERE / "README.md", ROOT / "LICENSE-MIT", ROOT / "LICENSE-APACHE"):
            copy_text(source, scratch / name)
        if has_binary:
            write(scratch / name / "LICENSE-THIRD-PARTY", third_party)
        return scratch / name

    wheel = python_package.build(platform, folder("wheel"))
    binary = scratch / platform.program
    python_package.extract_binary(wheel, binary)
    help = help_text.read(binary if is_native else build_for_this_machine())
    return [
        wheel,
        npm_package.pack_binary(platform, binary, folder("npm-binary")),
        npm_package.pack_launcher(folder("npm-launcher", has_binary=False)),
        archive.build(platform, binary, help, folder(f"mcploop-{VERSION}-{platform.target}")),
    ]


def build_for_this_machine() -> Path:
    """A debug build to print the help, which another platform's binary cannot do here."""
    messages = output("cargo", "build", "--locked", "--message-format=json-render-diagnostics")
    (program,) = filter(
        None, (json.loads(line).get("executable") for line in messages.splitlines())
    )
    return Path(program)


def write_checksums(out: Path) -> None:
    """Covers the other platforms' files too, so that several builds can share a folder."""
    files = sorted(file for file in out.glob("mcploop-*") if file.is_file())
    lines = (f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files)
    write(out / "SHA256SUMS", "".join(lines))


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
