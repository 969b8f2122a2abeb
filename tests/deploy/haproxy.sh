# shellcheck shell=bash
# The shipped HAProxy config in front of three replicas. Source it after tests/tools.sh.

NODES=(a b c)
export ETC=$SCRATCH/etc
declare -A PORTS=()
for name in "${NODES[@]}" haproxy; do PORTS[$name]=$(free_port); done
mkdir "$ETC"

# adapt FILE OLD NEW...: copies a shipped file to $ETC with replacements, each of which must apply.
adapt() {
    local name=$1 text
    text=$(<"$ROOT/docs/deploy/$name")
    shift
    while (($#)); do
        [[ $text == *"$1"* ]] || die "docs/deploy/$name no longer has: $1"
        text=${text//"$1"/"$2"}
        shift 2
    done
    echo "$text" >"$ETC/$name"
}

start_haproxy() {
    local changes=(
        127.0.0.1:8000 "127.0.0.1:${PORTS[haproxy]}" /run/haproxy "$SCRATCH"
        127.0.0.1:8001 "127.0.0.1:${PORTS[a]}"
        127.0.0.1:8002 "127.0.0.1:${PORTS[b]}"
        127.0.0.1:8003 "127.0.0.1:${PORTS[c]}"
    )
    # Only root can change user.
    ((EUID == 0)) || changes+=("user haproxy" "" "group haproxy" "")
    adapt haproxy.cfg "${changes[@]}"
    # -dW makes any warning about the configuration fatal.
    start_server haproxy "${PORTS[haproxy]}" haproxy -dW -db -f "$ETC/haproxy.cfg"
}

# Prints what cluster.mjs takes as $REPLICAS.
replicas() {
    local node
    for node in "${NODES[@]}"; do echo "$node ${PORTS[$node]} ${SERVER_PIDS[$node]}"; done
}
