#!/usr/bin/env bash
# LAN discovery between two network namespaces, which a veth joins to each other and to nothing
# else. It needs root, iproute2 and jq.
#
#     tests/lab/lan.sh target/debug/quickmarch
set -euo pipefail

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

[[ $# == 1 && -x $1 ]] || { echo "usage: $0 PATH-OF-QUICKMARCH" >&2; exit 2; }
[[ $EUID == 0 ]] || { echo "$0 needs root, to make network namespaces" >&2; exit 2; }
type ip jq >/dev/null || exit 2

binary=$(realpath "$1")
left=quickmarch-lan-$$-left
right=quickmarch-lan-$$-right
scratch=$(mktemp -d)

clean_up() {
    for pid in $(jobs -p); do kill "$pid" 2>/dev/null || true; done
    wait
    for namespace in "$left" "$right"; do ip netns delete "$namespace" 2>/dev/null || true; done
    rm -rf "$scratch"
}
trap clean_up EXIT

ip netns add "$left"
ip netns add "$right"
ip -n "$left" link add eth0 type veth peer name eth0 netns "$right"
number=1
for namespace in "$left" "$right"; do
    ip -n "$namespace" address add "192.0.2.$((number++))/24" dev eth0
    ip -n "$namespace" link set lo up
    ip -n "$namespace" link set eth0 up
done

# start NAMESPACE NAME ARGUMENTS... runs in the background, and leaves its report in NAME.json.
declare -A pids
start() {
    ip netns exec "$1" timeout 60 "$binary" --json "${@:3}" \
        >"$scratch/$2.json" 2>"$scratch/$2.log" &
    pids[$2]=$!
}

finish() {
    wait "${pids[$1]}" || fail "$1: $(cat "$scratch/$1.log")"
}

await() {
    for _ in {1..200}; do
        grep -qs "$2" "$scratch/$1.log" && return
        sleep 0.05
    done
    fail "$1 never said '$2': $(cat "$scratch/$1.log")"
}

# expect NAME WHAT FILTER
expect() {
    jq -e "$3" "$scratch/$1.json" >/dev/null || fail "$2: $(cat "$scratch/$1.json")"
    echo "ok: $2"
}

search() {
    start "$right" "$1" lan --seconds "$2"
}

start "$left" quiet host --listen :7001
await quiet "listening on"
search nothing 2
finish nothing
expect nothing "a host without --lan is not listed" '.matches == []'

start "$left" host host --lan --name Saladin --players 3 --password sesame --seconds 2
await host "listening on"
search listed 2
finish listed
expect listed "a host with --lan is listed" '.matches | length == 1 and (.[0] |
    [.game, .host, .players, .seats, .password, .addresses[0]] ==
    ["skirmish", "Saladin", 1, 3, true, "192.0.2.1:7000"])'
address=$(jq -r '.matches[0].addresses[0]' "$scratch/listed.json")
# Where there is IPv6, this one is link-local, with the number of the interface.
last_address=$(jq -r '.matches[0].addresses[-1]' "$scratch/listed.json")

# These searches are under way before the lobby changes.
search updated 4
sleep 1
start "$right" first join "$address" --password sesame
finish updated
expect updated "the listing follows the lobby" '[.matches[].players] == [2]'

search withdrawn 4
sleep 1
start "$right" second join "$last_address" --password sesame
for name in host first second withdrawn; do finish "$name"; done
expect withdrawn "the listing is withdrawn when the match begins" '.matches == []'

jq -s . "$scratch"/{host,first,second}.json >"$scratch/all.json"
expect all "joined at $address and $last_address, all end on one checksum" \
    'all(.agreed and .peers[0].tick == 120) and (map(.peers[0].checksum) | unique | length == 1)'
