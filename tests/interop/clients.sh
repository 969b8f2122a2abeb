# shellcheck shell=bash
# Runs a suite of this folder with the official clients. Source it after tests/tools.sh.
#
# The suite NAME is NAME.test.mjs for both TypeScript SDKs, and test_NAME.py for each Python one.

INTEROP=$ROOT/tests/interop
RUNNERS=(typescript python1 python2)

need_clients() {
    need_npm
    PYTHON1=$(python_env mcp-v1 -r "$INTEROP/requirements-v1.txt")/bin/python
    PYTHON2=$(python_env mcp-v2 -r "$INTEROP/requirements-v2.txt")/bin/python
}

# run_node URL FILE: runs one file of TypeScript client tests.
run_node() {
    MCP_URL=$1 timeout 600 node --test-reporter=spec "$2"
}

# run_python PYTHON URL FILE: runs one file of Python client tests.
run_python() {
    MCP_URL=$2 timeout 600 "$1" -m pytest -q -p no:cacheprovider --tb=short "$3"
}

# run_client RUNNER URL SUITE
run_client() {
    case $1 in
    typescript) run_node "$2" "$INTEROP/$3.test.mjs" ;;
    python1) run_python "$PYTHON1" "$2" "$INTEROP/test_$3.py" ;;
    python2) run_python "$PYTHON2" "$2" "$INTEROP/test_$3.py" ;;
    rust) timeout 600 "$TARGET/debug/examples/rust_client" "$2" ;;
    *) die "$1 is not a runner" ;;
    esac
}

# report RUNNER STATUS: one line for a runner that passed, and all its output for one that failed.
report() {
    local output=$SCRATCH/$1.out
    if (($2 != 0)); then
        cut -c1-400 "$output"
        die "$1 failed"
    fi
    printf '%s: ' "$1"
    grep -oE 'pass [1-9][0-9]*|[1-9][0-9]* passed' "$output" || die "no test ran"
}

# together URL SUITE [RUNNER...]: runs the suite with all the clients at the same time.
together() {
    local url=$1 suite=$2 runner
    local -A jobs=() statuses=()
    for runner in "${RUNNERS[@]}" "${@:3}"; do
        run_client "$runner" "$url" "$suite" >"$SCRATCH/$runner.out" 2>&1 &
        jobs[$runner]=$!
    done
    for runner in "${!jobs[@]}"; do
        wait "${jobs[$runner]}" || statuses[$runner]=$?
    done
    for runner in "${RUNNERS[@]}" "${@:3}"; do
        report "$runner" "${statuses[$runner]:-0}"
    done
}

# in_turn URL SUITE [RUNNER...]: runs the suite with one client at a time; by default with each.
in_turn() {
    local url=$1 suite=$2 runner status
    shift 2
    (($#)) || set -- "${RUNNERS[@]}"
    for runner; do
        status=0
        run_client "$runner" "$url" "$suite" >"$SCRATCH/$runner.out" 2>&1 || status=$?
        report "$runner" "$status"
    done
}
