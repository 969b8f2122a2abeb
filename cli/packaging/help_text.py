"""Reads what `--help` prints, which is the one source of the completions and the man pages."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from project import output

FLAG = re.compile(r"(?:(-\w), )?(--[\w-]+)(?: (\S+))?")


@dataclass
class Row:
    """A line of a table, such as a flag and what it does."""

    term: str
    text: str


@dataclass
class Block:
    """What stands between two empty lines."""

    heading: str = ""
    rows: list[Row] = field(default_factory=list)
    prose: list[str] = field(default_factory=list)


@dataclass
class Flag:
    names: list[str]
    value: str
    text: str

    @property
    def choices(self) -> list[str]:
        return self.value.split("|") if "|" in self.value else []

    @property
    def summary(self) -> str:
        """The first sentence."""
        return self.text.split(". ")[0]


@dataclass
class Command:
    name: str
    summary: str
    usage: list[str]
    blocks: list[Block]
    flags: list[Flag]

    @property
    def runs_a_program(self) -> bool:
        return any(" -- " in line for line in self.usage)


@dataclass
class Help:
    summary: str
    blocks: list[Block]
    flags: list[Flag]
    commands: list[Command]


# The help does not list these two.
HELP = Flag(["-h", "--help"], "", "print the help")
VERSION = Flag(["-V", "--version"], "", "print the version")


def read(program: Path) -> Help:
    title, _, rest = output(program, "--help").partition("\n\n")
    blocks = read_blocks(rest)
    summaries: dict[str, str] = {}
    for block in blocks:
        for row in block.rows:
            if found := re.match(r"mcploop ([a-z][\w-]*)", row.term):
                summaries.setdefault(found[1], row.text)
    if not summaries:
        raise ValueError("mcploop --help lists no command")
    commands = [read_command(program, name, summary) for name, summary in summaries.items()]
    return Help(title.removeprefix("mcploop: "), blocks, [HELP, VERSION], commands)


def read_command(program: Path, name: str, summary: str) -> Command:
    usage, _, rest = output(program, name, "--help").partition("\n\n")
    if not usage.startswith(f"Usage: mcploop {name}"):
        raise ValueError(f"mcploop {name} --help does not begin with its usage")
    lines = [line.strip() for line in usage.removeprefix("Usage:").splitlines()]
    blocks = read_blocks(rest)
    flags = [read_flag(row) for block in blocks for row in block.rows if row.term.startswith("-")]
    return Command(name, summary, lines, blocks, [*flags, HELP])


def read_blocks(text: str) -> list[Block]:
    return [read_block(part.splitlines()) for part in text.split("\n\n") if part.strip()]


def read_block(lines: list[str]) -> Block:
    block = Block()
    if lines[0].endswith(":") and not lines[0].startswith(" "):
        block.heading = lines.pop(0).removesuffix(":")
    for line in lines:
        term, _, text = line.strip().partition("  ")
        if line.startswith("   ") and block.rows:
            block.rows[-1].text = f"{block.rows[-1].text} {line.strip()}".strip()
        elif line.startswith("  ") and (text or term.startswith(("-", "mcploop "))):
            block.rows.append(Row(term, text.strip()))
        else:
            block.prose.append(line.strip())
    return block


def read_flag(row: Row) -> Flag:
    found = FLAG.fullmatch(row.term)
    if not found or not row.text:
        raise ValueError(f"the help needs a flag, two spaces and a text here: {row.term}")
    short, long, value = found.groups("")
    return Flag([short, long] if short else [long], value, row.text)
