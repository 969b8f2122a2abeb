# shellcheck shell=bash
# Starts a host of the library, and calls it with the official client. Source it after tools.sh.

# Text that every layer must escape.
# shellcheck disable=SC2034
TEXT='"é \" \\ \n"' ECHOED=$'é " \\ \n'

# host NAME COMMAND...: starts COMMAND with PORT in its arguments replaced, and sets $url.
host() {
    local name=$1 port
    shift
    port=$(free_port)
    url=http://127.0.0.1:$port/mcp
    start_server "$name" "$port" "${@/%PORT/$port}"
}

call() { "$ROOT/tests/interop/call" "$url" "$@"; }
long_call() { need_npm && timeout 300 node "$ROOT/tests/embedding/long_call.mjs" "$url" "$@"; }
large_echo() { need_npm && timeout 300 node "$ROOT/tests/embedding/large_echo.mjs" "$url" "$1"; }
