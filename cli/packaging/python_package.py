"""Has maturin compile the binary and put it in a wheel."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from project import HERE, MANIFEST, ROOT, Platform, write

OLDEST_GLIBC = "2_28"


def build(platform: Platform, folder: Path) -> Path:
    """Returns the wheel. `folder` has the files that every package has."""
    settings = (HERE / "pyproject.toml").read_text("utf-8")
    manifest = json.dumps(str(MANIFEST), ensure_ascii=False)
    write(folder / "pyproject.toml", f"{settings}manifest-path = {manifest}\n")

    command = [sys.executable, "-m", "maturin", "build", "--release", "--locked", "--out", "."]
    command += ["--target", platform.target, "--config", str(ROOT / ".cargo" / "config.toml")]
    environment = dict(os.environ)
    if "CARGO_TARGET_DIR" in environment:
        environment["CARGO_TARGET_DIR"] = os.path.abspath(environment["CARGO_TARGET_DIR"])
    if platform.os == "linux":
        # Zig links against a glibc of our choice. With a linker set, build.rs adds no flags.
        command += ["--zig", "--compatibility", f"manylinux_{OLDEST_GLIBC}"]
        environment["CARGO_ZIGBUILD_PYTHON_PATH"] = sys.executable
    if platform.os == "win32":
        # Windows does not come with vcruntime140.dll.
        flags = environment.get("RUSTFLAGS", "")
        environment["RUSTFLAGS"] = f"{flags} -Ctarget-feature=+crt-static"
        # Without this, AWS-LC needs NASM on x86-64.
        environment["AWS_LC_SYS_PREBUILT_NASM"] = "1"
    subprocess.run(command, cwd=folder, env=environment, check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


def extract_binary(wheel: Path, binary: Path) -> None:
    with zipfile.ZipFile(wheel) as files:
        (name,) = (name for name in files.namelist() if name.endswith(f"/scripts/{binary.name}"))
        binary.write_bytes(files.read(name))
    binary.chmod(0o755)
