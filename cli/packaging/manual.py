"""Man pages: one for mcploop, and one for each of its commands."""

import re
from datetime import date

from help_text import Block, Help, Row
from project import VERSION


def pages(help: Help) -> dict[str, str]:
    """Each page by its file name."""
    options = Block("Options", [Row(", ".join(flag.names), flag.text) for flag in help.flags])
    others = [f"mcploop-{command.name}" for command in help.commands]
    usage = ["mcploop COMMAND [OPTIONS]"]
    found = {"mcploop.1": page("mcploop", help.summary, usage, [*help.blocks, options], others)}
    for name, command in zip(others, help.commands, strict=True):
        found[f"{name}.1"] = page(name, command.summary, command.usage, command.blocks, ["mcploop"])
    return found


def page(name: str, summary: str, usage: list[str], blocks: list[Block], others: list[str]) -> str:
    lines = [f'.TH {name.upper()} 1 {date.today()} "mcploop {VERSION}"', ".nh", ".ad l"]
    lines += [".SH NAME", rf"{escape(name)} \- {escape(summary)}"]
    lines += [".SH SYNOPSIS", ".nf", *map(escape, usage), ".fi", ".SH DESCRIPTION"]
    for block in blocks:
        if block.heading:
            lines += [".SS", escape(block.heading)]
        for row in block.rows:
            lines += [".TP", rf"\fB{escape(row.term)}\fR", escape(row.text)]
        if block.prose and not lines[-1].startswith(".SH") and (block.rows or not block.heading):
            lines.append(".PP")
        lines += map(escape, block.prose)
    lines += [".SH SEE ALSO", ",\n".join(rf"\fB{escape(other)}\fR(1)" for other in others)]
    return "\n".join(lines) + "\n"


def escape(text: str) -> str:
    """Keeps roff from reading the text as a request, and from changing what a user would paste."""
    glyphs = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti", '"': r"\(dq"}
    text = re.sub(r"`(.+?)`", r"\1", text).translate(str.maketrans(glyphs))
    text = re.sub(r"[^\0-~]", lambda found: rf"\[u{ord(found[0]):04X}]", text)
    return rf"\&{text}" if text.startswith(".") else text
