"""Holds the completions, in their real shells, and the man pages against what `--help` prints.

help.py UNPACKED_ARCHIVE

It reads the help in a cruder way than the builder does, so that they do not share a mistake.
"""

import os
import pty
import re
import select
import subprocess
import sys
import tempfile
from pathlib import Path

ARCHIVE = Path(sys.argv[1]).resolve()
SCRIPTS = ARCHIVE / "completions"


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, encoding="utf-8", timeout=120)


def typed(shell: list[str], setup: str, lines: list[str]) -> list[str]:
    """Types each line into a terminal. `setup` has Ctrl-T insert all that can complete it."""
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvpe(shell[0], shell, {**os.environ, "TERM": "dumb"})

    def enter(keys: str) -> str:
        os.write(terminal, f"{keys}\n".encode())
        return wait_for_prompt()

    def wait_for_prompt() -> str:
        seen = ""
        while "<ready>" not in seen.rpartition("\n")[2] or "\n" not in seen:
            assert select.select([terminal], [], [], 60)[0], f"{shell[0]} hangs after: {seen}"
            seen += os.read(terminal, 65536).decode(errors="replace")
        return seen

    enter(f"{setup}; PS1='<rea''dy>'")
    found = []
    for line in lines:
        enter(f"{line}\x14\x01echo >line ")
        words = Path("line").read_text().split()
        kept = line.split(" ")
        offers = words[len(kept) - 1 :]
        found.append("" if offers == kept[-1:] else " ".join(offers))
    os.close(terminal)
    os.waitpid(pid, 0)
    return found


def bash(lines: list[str]) -> list[str]:
    setup = f"source {SCRIPTS}/mcploop.bash; unset HISTFILE; bind '\"\\C-t\": insert-completions'"
    return typed(["bash", "--norc"], setup, lines)


def zsh(lines: list[str]) -> list[str]:
    setup = [
        f"fpath=({SCRIPTS} $fpath); autoload compinit; compinit -u -D; bindkey -e",
        "all() { _main_complete; compstate[insert]=all; compstate[list]= }",
        "zle -C all complete-word all; bindkey '^T' all",
    ]
    return typed(["zsh", "-f"], "; ".join(setup), lines)


def fish(lines: list[str]) -> list[str]:
    script = "source $argv[1]; for line in $argv[2..]; echo (complete -C $line | cut -f1); end"
    return output("fish", "-c", script, SCRIPTS / "mcploop.fish", *lines).splitlines()


def powershell(lines: list[str]) -> list[str]:
    script = [f". {SCRIPTS}/mcploop.ps1"]
    for line in lines:
        script.append(f"(TabExpansion2 '{line}').CompletionMatches.CompletionText -join ' '")
    return output("pwsh", "-NoProfile", "-Command", "; ".join(script)).splitlines()


def check_completions(helps: dict[str, str]) -> None:
    expected = {
        "mcploop log": {"login", "logout"},
        "mcploop -": {"-h", "--help", "-V", "--version"},
        "mcploop serve --port 1 --log-format ": {"text", "json"},
        "mcploop connect --transport s": {"sse"},
        "mcploop serve --config some": {"some-file", "some-folder"},
        "mcploop serve --env A=b --en": {"--env"},
        "mcploop serve -- cat --log-f": set(),
    }
    for name, help in helps.items():
        expected[f"mcploop {name[:-1]}"] = {it for it in helps if it.startswith(name[:-1])}
        rows = re.findall(r"^ {1,6}(-\w)?(?:, )?(--[\w-]+)?", help, re.MULTILINE)
        flags = {flag for row in rows for flag in row if flag}
        expected[f"mcploop {name} -"] = flags | {"-h", "--help"}
    # PowerShell offers files wherever it is offered nothing else.
    unix_only = {
        "mcploop serve --cwd some": {"some-folder"},
        "mcploop serve --port some": set(),
        "mcploop serve --port 1 -- mcploo": {"mcploop"},
    }

    for shell in (bash, zsh, fish, powershell):
        cases = expected if shell is powershell else expected | unix_only
        for (line, wanted), offers in zip(cases.items(), shell(list(cases)), strict=True):
            got = {offer.removeprefix("./").removesuffix("/") for offer in offers.split()}
            assert got == wanted, f"{shell.__name__}: '{line}': {wanted - got=}, {got - wanted=}"
        print(f"ok: {shell.__name__}: {len(cases)} lines, {sum(map(len, cases.values()))} offers")


def check_page(name: str, help: str) -> None:
    """Every word of the help is on the page, in the same order."""
    page = re.sub(
        ".\b", "", output("mandoc", "-Tutf8", "-Owidth=999", ARCHIVE / f"man/man1/{name}.1")
    )
    words = iter(word.strip(":") for word in page.split())
    for word in help.replace("`", "").removeprefix("Usage:").split():
        assert word.strip(":") in words, f"{name}.1 lacks {word}"
    print(f"ok: {name}.1")


def main() -> None:
    os.environ["PATH"] = f"{ARCHIVE}:{os.environ['PATH']}"
    os.environ["POWERSHELL_TELEMETRY_OPTOUT"] = "1"
    top = output("mcploop", "--help")
    names = dict.fromkeys(re.findall(r"^ +mcploop ([a-z]+)", top, re.MULTILINE))
    assert {"serve", "connect"} <= names.keys(), top
    helps = {name: output("mcploop", name, "--help") for name in names}

    check_page("mcploop", top)
    for name, help in helps.items():
        check_page(f"mcploop-{name}", help)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("some-file").touch()
        Path("some-folder").mkdir()
        check_completions(helps)


main()
