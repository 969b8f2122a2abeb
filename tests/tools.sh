# shellcheck shell=bash
# What the test scripts share: pinned tools installed on demand, and servers that end with the
# script. Source it from bash; it turns on strict mode and takes the EXIT trap.
#
#   $ROOT     the checkout
#   $TARGET   cargo's build directory
#   $SCRATCH  a directory that is removed at exit
#   $CACHE    where tools are kept between runs; set MCPLOOP_TEST_CACHE to move it

set -euo pipefail
shopt -s inherit_errexit

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export TARGET=${CARGO_TARGET_DIR:-$ROOT/target}
CACHE=${MCPLOOP_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mcploop-tests}
SCRATCH=$(mktemp -d)
# No test may use or change the logins of whoever runs it.
export MCPLOOP_LOGIN_DIR=$SCRATCH/logins
mkdir -p "$CACHE"

die() {
    echo "error: $*" >&2
    exit 1
}

# step TITLE: a heading, with the seconds since the script began.
step() {
    printf '\n== %s (%ds)\n' "$*" "$SECONDS" >&2
}

# --- Tools ---

digest() {
    sha256sum | cut -c1-12
}

# install_once DIR COMMAND...: runs COMMAND to fill DIR, unless it has already succeeded.
# Scripts that run side by side wait for each other.
install_once() {
    local dir=$1
    shift
    (
        flock 9
        if [[ ! -e $dir/.installed ]]; then
            echo "installing $(basename "$dir")" >&2
            rm -rf "$dir"
            "$@" >&2 || die "could not install $(basename "$dir")"
            touch "$dir/.installed"
        fi
    ) 9>"$dir.lock"
}

# need_apt PACKAGE...: installs those of these Debian packages that are missing.
need_apt() {
    local package missing=() as_root=()
    PATH=$PATH:/usr/sbin
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    command -v apt-get >/dev/null || die "this needs Debian's packages: ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    # An update does not wait for another script's apt, and fails.
    (
        flock 9
        "${as_root[@]}" apt-get -qq update
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
            install --no-install-recommends "${missing[@]}"
    ) >&2 9>"$CACHE/apt.lock"
}

# conda_env NAME SPEC...: prints the prefix of an environment with these conda-forge packages.
conda_env() {
    local dir
    dir=$CACHE/$1-$(digest <<<"$*")
    shift
    [[ -e $dir/.installed ]] || command -v micromamba >/dev/null ||
        die "installing $* needs micromamba: https://mamba.readthedocs.io"
    install_once "$dir" micromamba create -qy -p "$dir" --override-channels -c conda-forge "$@"
    echo "$dir"
}

# python_env NAME PIP_ARGUMENT...: prints the path of a virtual environment with these packages.
# An argument that names a file (after -r) counts with its contents.
python_env() {
    local dir argument
    dir=$CACHE/$1-$(for argument; do
        if [[ -f $argument ]]; then cat "$argument"; else echo "$argument"; fi
    done | digest)
    shift
    install_once "$dir" create_venv "$dir" "$@"
    echo "$dir"
}

create_venv() {
    python3 -m venv "$1" && "$1/bin/pip" install --quiet "${@:2}"
}

# need_crate NAME VERSION: puts that version of a program from crates.io on PATH. It is built with
# no optimization, whatever its manifest asks for, since it takes longer to build than to run.
need_crate() {
    local dir=$CACHE/$1-$2
    [[ $("$1" --version 2>/dev/null) != "$1 $2" ]] || return 0
    install_once "$dir" cargo install --quiet --locked --debug --root "$dir" "$1@$2" \
        --config 'profile.dev.package."*".opt-level=0' --config profile.dev.debug=false
    PATH=$dir/bin:$PATH
}

# need_node: puts Node 22 or later on PATH. The conformance suite fails on Node 20.
need_node() {
    local major prefix
    major=$(node -p 'parseInt(process.versions.node)' 2>/dev/null) || major=0
    if ((major < 22)); then
        prefix=$(conda_env node nodejs=22.22.3)
        PATH=$prefix/bin:$PATH
    fi
}

# need_npm: installs tests/package-lock.json into tests/node_modules, where every script under
# tests/ can import from it, and puts Node and the packages' commands on PATH.
need_npm() {
    local stamp
    need_node
    stamp=$ROOT/tests/node_modules/.lock-$(digest <"$ROOT/tests/package-lock.json")
    (
        flock 9
        if [[ ! -e $stamp ]]; then
            npm ci --prefix "$ROOT/tests" --ignore-scripts --no-audit --no-fund >&2
            touch "$stamp"
        fi
    ) 9<"$ROOT/tests/package.json"
    PATH=$ROOT/tests/node_modules/.bin:$PATH
}

# need_npm_package NAME PACKAGE VERSION: installs a package in a folder of its own, where it can have
# other versions of the SDK than the tests do. Its commands are in $NPM_COMMANDS.
need_npm_package() {
    local dir=$CACHE/$1-$3
    need_node
    install_once "$dir" npm install --prefix "$dir" --before 2026-12-20 --ignore-scripts \
        --no-audit --no-fund "$2@$3"
    export NPM_COMMANDS=$dir/node_modules/.bin
}

# need_mcploop: sets $MCPLOOP to a debug build of the CLI, unless it already names a binary.
need_mcploop() {
    if [[ -z ${MCPLOOP:-} ]]; then
        cargo build --quiet --locked --manifest-path "$ROOT/Cargo.toml" -p mcploop
        export MCPLOOP=$TARGET/debug/mcploop
    fi
}

# --- Servers ---

declare -A SERVER_PIDS=()

# free_port: prints a loopback port that nothing listens on.
free_port() {
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# start_server NAME PORT COMMAND...: runs COMMAND in the background and waits until it listens
# on 127.0.0.1:PORT. Its id is ${SERVER_PIDS[NAME]} and its output is in $SCRATCH/NAME.log.
start_server() {
    local name=$1 port=$2 deadline=$((SECONDS + 60))
    shift 2
    "$@" >"$SCRATCH/$name.log" 2>&1 </dev/null &
    SERVER_PIDS[$name]=$!
    until (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do
        kill -0 "${SERVER_PIDS[$name]}" 2>/dev/null || die "$name exited before it listened"
        ((SECONDS < deadline)) || die "$name is not listening on port $port"
        sleep 0.05
    done
}

# stop_server NAME [SIGNAL]: sends SIGNAL (TERM), then KILL if 20 s pass.
# Returns the server's exit status.
stop_server() {
    local pid=${SERVER_PIDS[$1]} deadline=$((SECONDS + 20))
    unset "SERVER_PIDS[$1]"
    kill -s "${2:-TERM}" "$pid" 2>/dev/null || true
    while kill -0 "$pid" 2>/dev/null; do
        ((SECONDS < deadline)) || kill -s KILL "$pid"
        sleep 0.05
    done
    wait "$pid"
}

clean_up() {
    local status=$? name log
    for name in "${!SERVER_PIDS[@]}"; do
        stop_server "$name" || true
    done
    if ((status != 0)); then
        for log in "$SCRATCH"/*.log; do
            if [[ -s $log ]]; then
                echo "-- the end of $(basename "$log")"
                tail -n 20 "$log"
            fi
        done >&2
    fi
    rm -rf "$SCRATCH"
}
trap clean_up EXIT
