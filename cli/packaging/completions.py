"""Completion scripts for bash, zsh, fish and PowerShell."""

import re
from shlex import quote

from help_text import Flag, Help


def scripts(help: Help) -> dict[str, str]:
    """Each script by the file name that its shell looks for."""
    return {
        "mcploop.bash": bash(help),
        "_mcploop": zsh(help),
        "mcploop.fish": fish(help),
        "mcploop.ps1": powershell(help),
    }


def names(flags: list[Flag]) -> list[str]:
    return [name for flag in flags for name in flag.names]


# It keeps to bash 3.2, which macOS has, and does not need the bash-completion package.
BASH = """\
_mcploop() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}
    local command=${COMP_WORDS[1]} offer i line
    # Bash splits --flag=value into three words.
    if [[ $word == = ]]; then
        word=
    elif [[ $before == = ]]; then
        before=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    ((COMP_CWORD > 1)) || command=
    COMPREPLY=()
    case "$command $before" in
@CASES@
    *) return ;;
    esac
    for ((i = 2; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            if ((i == COMP_CWORD - 1)); then offer=(-c); else offer=(-f); fi
            break
        fi
    done
    while IFS= read -r line; do
        COMPREPLY+=("$line")
    done < <(compgen "${offer[@]}" -- "$word")
}
complete -o filenames -F _mcploop mcploop
"""


def bash(help: Help) -> str:
    def words(choices: list[str]) -> str:
        return f"-W '{' '.join(choices)}'"

    first = [command.name for command in help.commands] + names(help.flags)
    cases = [f"' '*) offer=({words(first)}) ;;"]
    for command in help.commands:
        for flag in command.flags:
            if flag.value:
                pattern = " | ".join(f"'{command.name} {name}'" for name in flag.names)
                offer = {"FILE": "-f", "DIR": "-d"}.get(flag.value, words(flag.choices))
                cases.append(f"{pattern}) offer=({offer}) ;;")
        cases.append(f"'{command.name} '*) offer=({words(names(command.flags))}) ;;")
    return BASH.replace("@CASES@", "\n".join(f"    {case}" for case in cases))


ZSH = """\
#compdef mcploop

if ((CURRENT == 2)); then
    local -a commands=(@COMMANDS@)
    _describe command commands
    return
fi
shift words
((CURRENT--))
local dashes=${words[(i)--]}
if ((dashes < CURRENT)); then
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
    return
fi
case $words[1] in
@CASES@
esac
"""


def zsh(help: Help) -> str:
    first = [f"{command.name}:{command.summary}" for command in help.commands]
    first += [f"{name}:{flag.summary}" for flag in help.flags for name in flag.names]
    cases = []
    for command in help.commands:
        specs = [quote(zsh_spec(name, flag)) for flag in command.flags for name in flag.names]
        arguments = " \\\n    ".join(["_arguments", *specs, "'*: :'"])
        cases.append(f"{command.name}) {arguments} ;;")
    script = ZSH.replace("@COMMANDS@", " ".join(map(quote, first)))
    return script.replace("@CASES@", "\n".join(cases))


def zsh_spec(name: str, flag: Flag) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[][:\\]", r"\\\g<0>", text)

    repeat = "*" if "repeatable" in flag.text else ""
    if not flag.value:
        return f"{repeat}{name}[{escape(flag.summary)}]"
    choices = f"({' '.join(flag.choices)})" if flag.choices else " "
    action = {"FILE": "_files", "DIR": "_files -/"}.get(flag.value, choices)
    joiner = "=" if name.startswith("--") else "+"
    return f"{repeat}{name}{joiner}[{escape(flag.summary)}]:{escape(flag.value)}:{action}"


FISH = """\
function __mcploop_after
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"; and not contains -- -- $words
end

function __mcploop_program
    set -l words (commandline -opc) (commandline -ct)
    set -l dashes (contains -i -- -- $words[1..-2]); or return
    set -e words[1..$dashes]
    complete -C "$words"
end

complete -c mcploop -f -a '(__mcploop_program)'
"""


def fish(help: Help) -> str:
    def text(summary: str) -> str:
        return "'" + re.sub(r"['\\]", r"\\\g<0>", summary) + "'"

    def option(flag: Flag) -> str:
        parts = [f"-l {name[2:]}" if name[1] == "-" else f"-s {name[1]}" for name in flag.names]
        if flag.value == "FILE":
            parts.append("-r -F")
        elif flag.value == "DIR":
            parts.append("-x -a '(__fish_complete_directories)'")
        elif flag.value:
            parts.append(f"-x -a '{' '.join(flag.choices)}'")
        return f"{' '.join(parts)} -d {text(flag.summary)}"

    offers = [("", f"-a {command.name} -d {text(command.summary)}") for command in help.commands]
    offers += [("", option(flag)) for flag in help.flags]
    offers += [(command.name, option(flag)) for command in help.commands for flag in command.flags]
    lines = (f"complete -c mcploop -n '__mcploop_after {name}' {offer}\n" for name, offer in offers)
    return FISH + "".join(lines)


# Where this offers nothing, PowerShell offers files.
POWERSHELL = """\
Register-ArgumentCompleter -Native -CommandName mcploop, mcploop.exe -ScriptBlock {
    param($word, $line, $cursor)
    $offers = @{
@OFFERS@
    }
    $words = @($line.CommandElements | Where-Object { $_.Extent.EndOffset -lt $cursor } |
        ForEach-Object { $_.Extent.Text })
    if ($words -contains '--') { return }
    $key = "$($words[1]) $($words[-1])"
    if (-not $offers.ContainsKey($key)) { $key = "$($words[1])" }
    foreach ($offer in $offers[$key]) {
        $name, $text = $offer -split ' ', 2
        if ($name.StartsWith($word, 'Ordinal')) {
            [System.Management.Automation.CompletionResult]::new($name, $name, 'Text', $text)
        }
    }
}
"""


def powershell(help: Help) -> str:
    def described(flags: list[Flag]) -> list[str]:
        return [f"{name} {flag.summary}" for flag in flags for name in flag.names]

    first = [f"{command.name} {command.summary}" for command in help.commands]
    offers = {"": first + described(help.flags)}
    for command in help.commands:
        offers[command.name] = described(command.flags)
        for flag in command.flags:
            for name in flag.names if flag.value else []:
                offers[f"{command.name} {name}"] = [f"{it} {flag.summary}" for it in flag.choices]
    lines = []
    for key, texts in offers.items():
        items = ", ".join("'" + text.replace("'", "''") + "'" for text in texts)
        lines.append(f"        '{key}' = @({items})")
    return POWERSHELL.replace("@OFFERS@", "\n".join(lines))
