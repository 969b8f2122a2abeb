"""Writes a cargo project for each block of dependencies in the manual, and prints their names.

projects.py CHECKOUT FOLDER
"""

import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

BLOCK = re.compile(r"^```(\w+)[^\n]*\n(.*?)^```$|^#+ ([^\n]+)$", re.MULTILINE | re.DOTALL)


def projects(page: Path) -> Iterator[tuple[str, str, str]]:
    """The name, the dependencies and the program of each. A program is in the same section."""
    heading = ""
    blocks = BLOCK.findall(page.read_text())
    for (language, text, title), following in zip(blocks, [*blocks[1:], ("", "", "")], strict=True):
        heading = title or heading
        if language == "toml" and re.search(r"^mcploop-\w+ *=", text, re.MULTILINE):
            name = re.sub(r"\W+", "-", f"{page.stem} {heading}".lower()).strip("-")
            yield name, text, following[1] if following[0] == "rust" else ""


def write(checkout: Path, project: Path, dependencies: str, program: str) -> None:
    shutil.rmtree(project, ignore_errors=True)
    (project / "src").mkdir(parents=True)
    package = f'[workspace]\n\n[package]\nname = "{project.name}"\nedition = "2024"\n\n'
    (project / "Cargo.toml").write_text(package + dependencies)
    (project / "src" / ("main.rs" if "fn main" in program else "lib.rs")).write_text(program)
    # A new project cannot be --locked, but our lock file keeps it to the versions that we share.
    shutil.copy(checkout / "Cargo.lock", project)
    print(project.name)


def main(checkout: Path, folder: Path) -> None:
    for page in sorted(checkout.glob("docs/*.md")):
        for name, dependencies, program in projects(page):
            write(checkout, folder / name, dependencies, program)
    # The README's example refers to the guide for its dependencies.
    _, dependencies, _ = next(projects(checkout / "docs/guide.md"))
    blocks = BLOCK.findall((checkout / "README.md").read_text())
    program = next(text for language, text, _ in blocks if language == "rust")
    write(checkout, folder / "readme", dependencies, program)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
