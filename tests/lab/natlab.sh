#!/usr/bin/env bash
# Homes behind the kernel's own NAT, an internet between them, and coturn: all in network
# namespaces. No link touches the machine's namespace, so no packet can leave. See docs/lab.md.
set -euo pipefail

usage() {
    cat >&2 <<USAGE
usage: [NATLAB=NAME] $0 COMMAND

  up [OPTION...] KIND...   a home for each KIND: full-cone, port-restricted or symmetric
      --strays drop|keep   whether a datagram that a router refuses leaves state there (drop)
      --lifetime SECONDS   of coturn's allocations, permissions and channels
      --nonce SECONDS      of coturn's nonces
      --ipv6 N             home N has IPv6 and no IPv4; the servers have both
  exec NODE COMMAND...     run on a node: core, pub, r1, h1, r2, h2, ...
  cut A B                  drop all that passes between homes A and B
  block-udp N              let no UDP through the router of home N
  rebind N address|ports   the router forgets its mappings, and makes different ones
  forward N pcp|upnp       start miniupnpd on the router of home N, with only these protocols
  mappings N               list the ports that this router has been asked to forward
  restart-turn             kill coturn, and start it again
  certificate              print the path of the certificate that coturn has on port 443
  log                      print coturn's log
  down                     end all that runs in the lab, and remove it
USAGE
    exit 2
}

LAB=${NATLAB:-natlab}
STATE=${TMPDIR:-/tmp}/$LAB.state
# The public addresses are those that RFC 5737 keeps for documentation.
HOMES=198.51.100
SERVERS=203.0.113
SERVERS6=2001:db8:0:0
# miniupnpd forwards nothing from such an address, so its routers get one that looks public.
FORWARDING=11.0.0

on() { ip netns exec "$LAB-$1" "${@:2}"; }
configure() { ip -n "$LAB-$1" -batch -; }
first_address() { echo "$HOMES.$((10 + $1))"; }
second_address() { echo "$HOMES.$((110 + $1))"; }

add_node() {
    ip netns add "$LAB-$1"
    echo "$LAB-$1" >>"$STATE/namespaces"
    ip -n "$LAB-$1" link set lo up
}

# Every packet between two homes is routed here, so one that left its host with a hop limit of 2
# has opened its own NAT and dies before the other. Private addresses vanish without a word.
add_core() {
    add_node core
    add_node pub
    on core sysctl -qw net.ipv4.ip_forward=1
    configure core <<IP
link add pub type veth peer name eth0 netns $LAB-pub
addr add $SERVERS.254/24 dev pub
link set pub up
route add blackhole default
IP
    configure pub <<IP
addr add $SERVERS.1/24 dev eth0
addr add $SERVERS.2/24 dev eth0
addr add $SERVERS.3/24 dev eth0
link set eth0 up
route add default via $SERVERS.254
IP
}

add_home() { # N KIND STRAYS
    local n=$1 lan=10.77.$1
    add_node "r$n"
    add_node "h$n"
    configure core <<IP
link add r$n type veth peer name wan netns $LAB-r$n
addr add $HOMES.1/32 dev r$n
link set r$n up
route add $(first_address "$n") dev r$n
route add $(second_address "$n") dev r$n
IP
    configure "r$n" <<IP
link add lan type veth peer name eth0 netns $LAB-h$n
addr add $lan.1/24 dev lan
addr add $(first_address "$n")/32 dev wan
link set lan up
link set wan up
route add default via $HOMES.1 dev wan onlink
IP
    configure "h$n" <<IP
addr add $lan.2/24 dev eth0
link set eth0 up
route add default via $lan.1
IP
    on "r$n" sysctl -qw net.ipv4.ip_forward=1
    router_rules "$2" "$3" "$lan.2" | on "r$n" nft -f -
}

router_rules() { # KIND STRAYS HOST
    local ports="" forward="" stray=drop
    case $1 in
    full-cone) forward="iifname wan meta l4proto udp dnat to $3" ;;
    symmetric) ports=fully-random ;;
    esac
    # An early punch is addressed to the router itself. Once accepted, its conntrack entry holds
    # the port, and the host's own datagrams to that peer must leave from another.
    if [[ $2 == keep ]]; then stray=accept; fi
    cat <<NFT
table ip router {
    chain inbound {
        type nat hook prerouting priority dstnat
        $forward
    }
    chain outbound {
        type nat hook postrouting priority srcnat
        oifname wan masquerade $ports
    }
    chain through {
        type filter hook forward priority filter; policy drop
        iifname lan accept
        ct state established,related accept
        ct status dnat accept
    }
    chain strays {
        type filter hook input priority filter
        iifname wan ct state new $stray
    }
}
NFT
}

# Its router translates nothing, and lets in only replies.
add_ipv6() { # N
    local n=$1 wan=2001:db8:1:$1 lan=2001:db8:2:$1 node
    for node in core "r$n"; do on "$node" sysctl -qw net.ipv6.conf.all.forwarding=1; done
    configure core <<IP
addr add $SERVERS6::ff/64 dev pub nodad
addr add $wan::1/64 dev r$n nodad
route add $lan::/64 via $wan::2
IP
    configure pub <<IP
addr add $SERVERS6::1/64 dev eth0 nodad
addr add $SERVERS6::3/64 dev eth0 nodad
route add ::/0 via $SERVERS6::ff
IP
    configure "r$n" <<IP
addr add $wan::2/64 dev wan nodad
addr add $lan::1/64 dev lan nodad
route add ::/0 via $wan::1
IP
    configure "h$n" <<IP
addr del 10.77.$n.2/24 dev eth0
addr add $lan::2/64 dev eth0 nodad
route add ::/0 via $lan::1
IP
    on "r$n" nft -f - <<NFT
table ip6 router {
    chain through {
        type filter hook forward priority filter; policy drop
        iifname lan accept
        ct state established,related accept
    }
}
NFT
    # Neighbour discovery waits for the link-local addresses to be checked.
    for node in core pub "r$n" "h$n"; do
        while [[ -n $(ip -n "$LAB-$node" -6 addr show tentative) ]]; do sleep 0.1; done
    done
}

# Each name has an address that drops everything, and then its server's two.
add_names() {
    local name last
    for name in turn.lab:1 rooms.lab:3; do
        last=${name#*:}
        printf "%s ${name%:*}\n" 192.0.2.1 "$SERVERS.$last" "$SERVERS6::$last"
    done >"$STATE/hosts"
    echo "127.0.0.1 localhost" >>"$STATE/hosts"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=turn.lab \
        -addext subjectAltName=DNS:turn.lab -addext basicConstraints=CA:FALSE \
        -keyout "$STATE/turn.key" -out "$STATE/turn.pem" 2>/dev/null
}

forward() { # N pcp|upnp
    local pcp=no upnp=no
    case $2 in
    pcp) pcp=yes ;;
    upnp) upnp=yes ;;
    *) usage ;;
    esac
    ip -n "$LAB-core" route add "$FORWARDING.$1" dev "r$1"
    configure "r$1" <<IP
addr add $FORWARDING.$1/32 dev wan
addr del $(first_address "$1")/32 dev wan
IP
    on "r$1" nft -f - <<NFT
table inet filter {
    chain miniupnpd { }
    chain prerouting_miniupnpd { }
    chain postrouting_miniupnpd { }
    chain prerouting {
        type nat hook prerouting priority dstnat - 1
        jump prerouting_miniupnpd
    }
}
NFT
    cat >"$STATE/upnp$1.conf" <<CONF
ext_ifname=wan
listening_ip=lan
enable_natpmp=$pcp
enable_upnp=$upnp
secure_mode=yes
max_lifetime=4
min_lifetime=2
uuid=00000000-0000-0000-0000-00000000000$1
CONF
    on "r$1" miniupnpd -d -f "$STATE/upnp$1.conf" -P "$STATE/upnp$1.pid" </dev/null >"$STATE/upnp$1.log" 2>&1 &
    for _ in {1..200}; do
        if [[ -n $(on "r$1" ss -Hlun "sport = :1900 or sport = :5351") ]]; then return; fi
        sleep 0.05
    done
    cat "$STATE/upnp$1.log" >&2
    return 1
}

restart_turn() {
    kill -KILL "$(<"$STATE/coturn.pid")"
    while [[ -n $(on pub ss -Hlun "src $SERVERS.2:3479") ]]; do sleep 0.05; done
    start_coturn
}

# With two addresses, coturn offers the behaviour discovery of RFC 5780.
start_coturn() {
    local options
    mapfile -t options <"$STATE/coturn.options"
    ip netns exec "$LAB-pub" turnserver -n --verbose --relay-threads 0 \
        --listening-ip "$SERVERS.1" --listening-ip "$SERVERS.2" --relay-ip "$SERVERS.1" \
        --no-cli --no-dtls --no-tcp-relay --no-multicast-peers \
        --tls-listening-port 443 --cert "$STATE/turn.pem" --pkey "$STATE/turn.key" \
        --fingerprint --lt-cred-mech --user lab:lab --realm natlab \
        --userdb "$STATE/turndb" --pidfile "$STATE/coturn.pid" \
        --log-file "$STATE/coturn.log" --simple-log --no-stdout-log "${options[@]}" \
        </dev/null >/dev/null 2>&1 &
    for _ in {1..200}; do
        if [[ -n $(on pub ss -Hlun "src $SERVERS.2:3479") ]]; then return; fi
        sleep 0.05
    done
    echo "coturn did not start" >&2
    cat "$STATE/coturn.log" >&2
    return 1
}

up() {
    local strays=drop ipv6="" coturn=() kind n=0
    while [[ ${1:-} == --* ]]; do
        case "$1 ${2:-}" in
        "--strays drop" | "--strays keep") strays=$2 ;;
        "--lifetime "[1-9]*) coturn+=(--{max-allocate,permission,channel}-lifetime="$2") ;;
        "--nonce "[1-9]*) coturn+=(--stale-nonce="$2") ;;
        "--ipv6 "[1-9]*) ipv6=$2 coturn+=(--{listening,relay}-ip="$SERVERS6::1") ;;
        *) usage ;;
        esac
        shift 2
    done
    (($# >= 1 && $# <= 99)) || usage
    for kind; do
        [[ $kind =~ ^(full-cone|port-restricted|symmetric)$ ]] || usage
    done
    mkdir "$STATE" # Fails if a lab of this name is up.
    trap down EXIT
    add_core
    for kind; do add_home $((++n)) "$kind" "$strays"; done
    if [[ -n $ipv6 ]]; then add_ipv6 "$ipv6"; fi
    add_names
    printf '%s\n' "${coturn[@]}" | sed '/^$/d' >"$STATE/coturn.options"
    start_coturn
    trap - EXIT
}

cut() { # A B
    local a b
    a="{ $(first_address "$1"), $(second_address "$1") }"
    b="{ $(first_address "$2"), $(second_address "$2") }"
    on core nft -f - <<NFT
table ip faults {
    chain cuts {
        type filter hook forward priority filter
        ip saddr $a ip daddr $b drop
        ip saddr $b ip daddr $a drop
    }
}
NFT
}

rebind() { # N address|ports
    case $2 in
    address)
        configure "r$1" <<IP
addr add $(second_address "$1")/32 dev wan
addr del $(first_address "$1")/32 dev wan
IP
        ;;
    ports)
        # One port for all destinations, and below the range from which hosts pick theirs.
        on "r$1" nft insert rule ip router outbound oifname wan meta l4proto udp masquerade to :20000
        ;;
    *) usage ;;
    esac
    on "r$1" conntrack --flush 2>/dev/null
}

down() {
    local namespace
    [[ -d $STATE ]] || return 0
    touch "$STATE/namespaces"
    while read -r namespace; do
        ip netns pids "$namespace" | xargs -r kill -KILL 2>/dev/null || true
        ip netns del "$namespace" || true
    done <"$STATE/namespaces"
    rm -rf "$STATE"
}

case "${1:-} $#" in
"up "*) up "${@:2}" ;;
"exec "[12]) usage ;;
# The command has a mount namespace of its own, so the machine keeps its hosts file.
"exec "*) exec ip netns exec "$LAB-$2" sh -c 'mount --bind "$0" /etc/hosts && exec "$@"' "$STATE/hosts" "${@:3}" ;;
"cut 3") cut "$2" "$3" ;;
"block-udp 2") on "r$2" nft insert rule ip router through meta l4proto udp drop ;;
"rebind 3") rebind "$2" "$3" ;;
"forward 3") forward "$2" "$3" ;;
"mappings 2") on "r$2" nft list chain inet filter prerouting_miniupnpd | sed -n '/dnat/p' ;;
"restart-turn 1") restart_turn ;;
"certificate 1") echo "$STATE/turn.pem" ;;
"log 1") cat "$STATE/coturn.log" ;;
"down 1") down ;;
*) usage ;;
esac
