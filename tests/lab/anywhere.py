"""Networks with no UDP or no IPv4, routers that forward a port, and servers that fail."""

import time
from functools import partial

from checks import FAULT_AT, FULL, PORT, SYMMETRIC, examine, gather, refusal
from harness import COTURN, ROOMS, STUN, Lab, Match, require

BY_NAME = ["--rooms", "ws://rooms.lab:3536"]
TURN_BY_NAME = ["--turn", "lab:lab@turn.lab"]
OVER_TLS = ["--turn", "lab:lab@turns:turn.lab:443?transport=tcp"]
UDP_OR_TLS = ["--turn", "lab:lab@turn:turn.lab?transport=udp", *OVER_TLS]


def no_udp(blocked, turn, protocol, binary):
    """Four play, and only the home whose router drops UDP has a TURN server."""
    seconds = FAULT_AT + 2
    with Lab(binary, FULL, PORT, SYMMETRIC, PORT) as lab:
        lab.natlab("block-udp", blocked)
        lab.trust_coturn()
        servers = {home: ROOMS + STUN + (turn if home == blocked else []) for home in range(1, 5)}
        peers = [lab.host(servers[1], players=4, seconds=seconds)]
        peers += [lab.join(home, servers[home]) for home in (2, 3, 4)]
        match, own = Match(peers, seconds), peers[blocked - 1]
        own.says(f"is reached over {protocol}")
        took = own.says("^route to ") - own.started
        figures = f"linked in {took:.1f} s, stalled {match.stall():.2f} s"
        require(took < 10 and match.stall() < 2, figures)
        return figures


def untrusted_certificate(binary):
    with Lab(binary, PORT, PORT) as lab:
        lab.natlab("block-udp", 2)
        lab.host(ROOMS + STUN)
        joiner = lab.join(2, ROOMS + OVER_TLS)
        joiner.says("cannot connect to the TURN server .* certificate")
        return refusal(joiner, "joiner's side", "gives no relay")


def forwarded(protocol, binary):
    """PCP's leases last 4 s here, so the joiner comes after the first has run out."""
    with Lab(binary, SYMMETRIC, SYMMETRIC) as lab:
        lab.natlab("forward", 1, protocol)
        public = "11.0.0.1:7000"
        examine(lab, ["--map-port"], mapped=public, by_address="works", problems=[])
        require(not lab.natlab("mappings", 1), "the doctor left its mapping behind")
        host = lab.start("h1", "host", "--seconds", 3, "--map-port")
        took = host.says(f"the router forwards {public}") - host.started
        time.sleep(6 if protocol == "pcp" else 0)
        require("7000" in lab.natlab("mappings", 1), "the router has no such mapping")
        match = Match([host, lab.start("h2", "join", public)], 3)
        match.require_route(1, 2, "direct")
        require(not lab.natlab("mappings", 1), "the host left its mapping behind")
        return f"mapped in {took:.2f} s, joined by address, and removed"


def forwarded_guest(binary):
    """Two symmetric NATs with no TURN server have no way through, but for the joiner's mapping."""
    with Lab(binary, SYMMETRIC, SYMMETRIC) as lab:
        lab.natlab("forward", 2, "pcp")
        match = Match([lab.host(ROOMS + STUN), lab.join(2, [*ROOMS, *STUN, "--map-port"])], 3)
        match.require_route(1, 2, "direct")
        return "direct"


def nothing_forwarded(binary):
    with Lab(binary, PORT) as lab:
        took = examine(lab, ["--map-port"], 1, mapped=None, problems=["port-mapping"])
        return f"named in {took:.1f} s"


def two_families(ipv6, with_turn, binary):
    with Lab(binary, "--ipv6", ipv6, PORT, PORT) as lab:
        stun = ["--stun", "rooms.lab:3536"]
        host, guest = (BY_NAME + stun + (TURN_BY_NAME if home in with_turn else []) for home in (1, 2))
        peers = [lab.host(host), lab.join(2, guest)]
        Match(peers, 3).require_route(1, 2, "turn")
        return f"turn, linked in {peers[1].says('^route to ') - peers[1].started:.2f} s"


def no_ipv4(binary):
    with Lab(binary, "--ipv6", 2, PORT, PORT) as lab:
        lab.host(BY_NAME + TURN_BY_NAME)
        return refusal(lab.join(2, BY_NAME), "only IPv6 on the joiner's side", "set a TURN server")


def dead_addresses(binary):
    """The first address of each name drops everything."""
    with Lab(binary, SYMMETRIC, SYMMETRIC) as lab:
        peers = [lab.host(BY_NAME + TURN_BY_NAME, seconds=6), lab.join(2, BY_NAME + TURN_BY_NAME)]
        Match(peers, 6).require_route(1, 2, "turn")
        false_news = [line for peer in peers for _, line in peer.lines if "server" in line]
        took = peers[1].says("^route to ") - peers[1].started
        require(took < 3 and not false_news, f"linked in {took:.2f} s, and said {false_news}")
        return f"linked in {took:.2f} s"


def unknown_names(binary):
    """No name server can be reached from the lab."""
    unknown = ["--stun", "stun.invalid", "--turn", "lab:lab@turn.invalid"]
    with Lab(binary, PORT) as lab:
        host = lab.start("h1", "host", "--seconds", 3, *unknown)
        took = host.says("^listening") - host.started
        Match([host, lab.start("h1", "join", "10.77.1.2", *unknown)], 3)
        examine(lab, unknown, 1, problems=["server-name", "server-name"])
        error = lab.start("h1", "join", "host.invalid").result(status=2)["error"]
        require("cannot find the host" in error, error)
        return f"listening in {took:.2f} s, and played"


def second_address(binary):
    """The host and `serve` have three addresses, and the routing table prefers the first."""
    with Lab(binary, PORT) as lab:
        host = lab.start("pub", "host", "--seconds", 3)
        host.says("^listening")
        Match([host, lab.start("h1", "join", "203.0.113.2")], 3)
        examine(lab, ["--stun", "203.0.113.2:3536"], problems=[])
        return "both answer from the address that was called"


def doctor_on_several_servers(binary):
    with Lab(binary, FULL) as lab:
        servers = [*ROOMS, "--turn", f"lab:lab@{COTURN}", "--turn", "lab:lab@203.0.113.2"]
        examine(lab, servers, problems=[], by_room_code="works")
        allocations = lab.natlab("log").count(": new, realm=")
        require(allocations == 1, f"it took {allocations} allocations")
        not_turn = ["--turn", "lab:lab@turn:203.0.113.3:3536?transport=tcp"]
        examine(lab, not_turn, 1, problems=["turn-unreachable"])
        return "one allocation, no false blame, and a web server is named"


def turn_restarts(has_udp, binary):
    seconds = FAULT_AT + 8
    with Lab(binary, SYMMETRIC, SYMMETRIC) as lab:
        if not has_udp:
            lab.natlab("block-udp", 2)
        peers = gather(lab, 2, seconds)
        peers[0].reaches(FAULT_AT)
        lab.natlab("restart-turn")
        match = Match(peers, seconds)
        match.require_route(1, 2, "turn")
        require(0.2 < match.stall() < 5, f"stalled {match.stall():.2f} s")
        return f"stalled {match.stall():.2f} s"


CHECKS = {
    "coturn restarts": partial(turn_restarts, True),
    "coturn restarts, over TCP": partial(turn_restarts, False),
    "no UDP: a guest over TCP": partial(no_udp, 4, ["--turn", f"lab:lab@{COTURN}"], "TCP"),
    "no UDP: a guest over TLS": partial(no_udp, 4, UDP_OR_TLS, "TLS"),
    "no UDP: the host over TLS": partial(no_udp, 1, OVER_TLS, "TLS"),
    "no UDP: a certificate that is not trusted": untrusted_certificate,
    "port mapping: PCP": partial(forwarded, "pcp"),
    "port mapping: UPnP": partial(forwarded, "upnp"),
    "port mapping: a guest's": forwarded_guest,
    "port mapping: none is offered": nothing_forwarded,
    "IPv6 only: a guest, both with TURN": partial(two_families, 2, [1, 2]),
    "IPv6 only: the host, which alone has TURN": partial(two_families, 1, [1]),
    "IPv6 only: a guest with no TURN of its own is told so": no_ipv4,
    "names with a dead address": dead_addresses,
    "names that cannot be looked up": unknown_names,
    "doctor: several TURN servers, and one that is none": doctor_on_several_servers,
    "a machine with several addresses": second_address,
}
