"""What must hold behind real NATs. Each check is given the binary, and returns its figures."""

import itertools
import tempfile
import re
from functools import partial

from harness import COTURN, ROOMS, SERVE, STUN, TURN, Lab, Match, require

FULL, PORT, SYMMETRIC = KINDS = "full-cone", "port-restricted", "symmetric"
STRAYS = "drop", "keep"
ALL_SERVERS = ROOMS + STUN + TURN
WRONG_TURN = ["--turn", f"lab:wrong@{COTURN}"]
# Faults come after the first 5 s, which the reports leave out.
FAULT_AT = 6


def can_punch(a, b):
    return FULL in (a, b) or a == b == PORT


def gather(lab, players, seconds):
    host = lab.host(ALL_SERVERS, players, seconds)
    return [host] + [lab.join(home, ALL_SERVERS) for home in range(2, players + 1)]


def pair(host, joiner, strays, binary):
    with Lab(binary, "--strays", strays, host, joiner) as lab:
        peers = gather(lab, 2, seconds=3)
        match, route = Match(peers, 3), "direct" if can_punch(host, joiner) else "turn"
        match.require_route(1, 2, route)
        linked = peers[1].says("^route to ") - peers[1].started
        return f"{route}, linked in {linked:.2f} s, checksum {match.checksum}"


def rollback(kind, binary):
    """The ggrs example, between two homes with the same kind of router."""
    with Lab(binary, kind, kind) as lab:
        meeting = ["LAB123", f"ws://{SERVE}", SERVE, COTURN, "lab", "lab"]
        peers = [lab.start_example("h1", "rollback", "host", *meeting)]
        peers[0].says("^room code")
        peers.append(lab.start_example("h2", "rollback", "join", *meeting))
        ends = [peer.result(within=3) for peer in peers]
        checksum, route = ends[0]["checksum"], "direct" if can_punch(kind, kind) else "turn"
        require(all((end["checksum"], end["route"]) == (checksum, route) for end in ends), ends)
        rollbacks = sum(end["rollbacks"] for end in ends)
        require(rollbacks > 0, "nobody rolled back")
        return f"{route}, {rollbacks} rollbacks, checksum {checksum}"


def eight_players(strays, binary):
    kinds = [PORT, SYMMETRIC, FULL, PORT, SYMMETRIC, FULL, PORT, SYMMETRIC]
    with Lab(binary, "--strays", strays, *kinds) as lab:
        # All come at once, so that no pair has a head start.
        peers = gather(lab, 8, seconds=3)
        match, routes = Match(peers, 3), []
        for (a, kind_a), (b, kind_b) in itertools.combinations(enumerate(kinds, 1), 2):
            match.require_route(a, b, *(["direct"] if can_punch(kind_a, kind_b) else ["peer", "turn"]))
            routes.append(max(match.routes(a, b)))
        last_join = peers[-1].started
        made = [{to: at for at, to, _ in reversed(peer.route_changes())} for peer in peers]
        require(all(len(links) == 7 for links in made), "a link was never announced")
        linked = max(at for links in made for at in links.values()) - last_join
        playing = max(peer.says(r"^slot \d") for peer in peers) - last_join
        tally = ", ".join(f"{routes.count(route)} {route}" for route in sorted(set(routes)))
        figures = f"28 routes in {linked:.2f} s ({tally}), playing in {playing:.2f} s"
        require(linked < 3, figures)
        return figures


def turn_lifetimes(binary):
    lifetime, seconds = 8, 30
    with Lab(binary, "--lifetime", lifetime, "--nonce", 5, SYMMETRIC, SYMMETRIC) as lab:
        match = Match(gather(lab, 2, seconds), seconds)
        match.require_route(1, 2, "turn")
        log = lab.natlab("log")
        granted = re.findall(r": new, realm=.* lifetime=(\d+)", log)
        require(granted == [str(lifetime)] * 2, f"not one short allocation each, but {granted}")
        refreshes = len(re.findall(rf": refreshed, realm=.* lifetime={lifetime}\b", log))
        stale = log.count("error 438")
        figures = f"{refreshes} refreshes, {stale} stale nonces, stalled {match.stall():.2f} s"
        require(refreshes >= 2 * (seconds // lifetime) and stale >= 2 and match.stall() < 2, figures)
        return f"{seconds} s on allocations of {lifetime} s: {figures}"


def survive(fault, kinds, strays, binary):
    """Plays a match through a `fault` of natlab.sh's, which must stall it for under 2 s."""
    seconds, before = FAULT_AT + 8, "direct" if can_punch(*kinds[:2]) else "turn"
    with Lab(binary, "--strays", strays, *kinds) as lab:
        peers = gather(lab, len(kinds), seconds)
        peers[0].reaches(FAULT_AT)
        for peer in peers:
            routes = list({to: route for _, to, route in peer.route_changes()}.values())
            require(routes == [before] * (len(kinds) - 1), f"{peer.name} began with {routes}")
        lab.natlab(*fault)
        match = Match(peers, seconds)
        require(match.stall() < 2, f"stalled {match.stall():.2f} s")
        return match


def cut(players, detour, binary):
    a, b = players - 1, players
    match = survive(["cut", a, b], [PORT] * players, "drop", binary)
    match.require_route(a, b, detour)
    return f"stalled {match.stall():.2f} s, then {detour}"


def rebind(home, what, kinds, strays, binary):
    match = survive(["rebind", home, what], kinds, strays, binary)
    return f"stalled {match.stall():.2f} s, then {' and '.join(sorted(match.routes(home, 2 if home == 1 else 1)))}"


def rebind_without_relay(home, binary):
    with Lab(binary, PORT, PORT) as lab:
        seconds = FAULT_AT + 4
        peers = [lab.host(ROOMS + STUN, seconds=seconds), lab.join(2, ROOMS + STUN)]
        peers[0].reaches(FAULT_AT)
        lab.natlab("rebind", home, "address")
        match = Match(peers, seconds)
        require(match.stall() < 6, f"stalled {match.stall():.2f} s")
        match.require_route(1, 2, "direct")
        return f"stalled {match.stall():.2f} s, then direct"


def outlives_room_server(binary):
    with Lab(binary, PORT, PORT) as lab:
        peers = [lab.host(ROOMS + STUN, seconds=8), lab.join(2, ROOMS + STUN)]
        peers[0].reaches(1)
        lab.server.kill()
        return f"stalled {Match(peers, 8).stall():.2f} s"


def restarted_host(binary):
    """The heir opens the room again, and the old host finds it there with only its ticket."""
    with Lab(binary, PORT, PORT, SYMMETRIC) as lab, tempfile.TemporaryDirectory() as folder:
        ticket = f"{folder}/ticket"
        host = lab.host([*ALL_SERVERS, "--ticket", ticket], players=3, seconds=16)
        guests = [lab.join(home, ALL_SERVERS) for home in (2, 3)]
        host.reaches(1)
        host.kill()
        back = lab.start("h1", "rejoin", ticket, *ALL_SERVERS)
        took = back.says("^back in the match") - back.started
        ends = [peer.result(within=16)["peers"][0] for peer in [back, *guests]]
        require(len({(end["tick"], end["checksum"]) for end in ends}) == 1, f"they ended apart: {ends}")
        return f"back in {took:.1f} s"


def refusal(process, *phrases):
    """The process must fail within 15 s, with an error that has all these phrases."""
    error = process.result(status=1)["error"]
    took = process.ended - process.started
    figures = f"{took:.1f} s: {error}"
    require(took < 15 and all(phrase in error for phrase in phrases), figures)
    return figures


def no_way_through(binary):
    with Lab(binary, PORT, SYMMETRIC) as lab:
        host, joiner = lab.host(ROOMS + STUN), lab.join(2, ROOMS + STUN)
        cause, remedy = "symmetric NAT on the joiner's side", "set a TURN server"
        figures = refusal(joiner, "home1", "home2", cause, remedy)
        require(host.says(f"home2.*home1.*{cause}") - joiner.started < 15, "the host was told late")
        return figures


def udp_blocked(binary):
    with Lab(binary, PORT, PORT) as lab:
        lab.natlab("block-udp", 2)
        lab.host(ALL_SERVERS)
        return refusal(lab.join(2, ROOMS + STUN), "joiner's side", "blocks UDP")


def wrong_room_code(binary):
    with Lab(binary, PORT, PORT) as lab:
        lab.host(ALL_SERVERS)
        return refusal(lab.join(2, ALL_SERVERS, code="lab124"), "no match has the room code LAB124")


def wrong_turn_password(binary):
    with Lab(binary, SYMMETRIC, SYMMETRIC) as lab:
        lab.host(ROOMS + STUN)
        return refusal(lab.join(2, ROOMS + STUN + WRONG_TURN), "password is wrong")


def examine(lab, servers, status=0, **expected):
    doctor = lab.start("h1", "doctor", *servers)
    found = doctor.result(status)
    found["problems"] = [problem["kind"] for problem in found["problems"]]
    found, took = {key: found[key] for key in expected}, doctor.ended - doctor.started
    require(found == expected, f"with {' '.join(servers)} it found {found}, not {expected}")
    require(took < 10, f"it took {took:.1f} s")
    return took


def doctor_on(kind, strays, binary):
    by_address = "works" if kind == FULL else "fails"
    unrelayed = "works" if kind == FULL else "some-players"
    # From a single address, a full cone cannot be told from a restricted one.
    at_one_address = "cone" if kind == FULL else kind
    with Lab(binary, "--strays", strays, kind) as lab:
        took = [
            examine(lab, ALL_SERVERS, nat=kind, by_address=by_address, by_room_code="works"),
            examine(lab, ROOMS + ["--stun", COTURN], nat=kind, by_room_code=unrelayed),
            examine(lab, STUN, nat=at_one_address, by_room_code="fails", problems=[]),
        ]
        return f"{kind}, in {max(took):.1f} s at most"


def doctor_on_trouble(binary):
    closed_port = ["--rooms", f"ws://{SERVE.split(':')[0]}:1"]
    with Lab(binary, FULL) as lab:
        took = [
            examine(lab, [], nat="unknown", local=["10.77.1.2:7000"], public=None),
            examine(lab, STUN + WRONG_TURN, 1, problems=["turn-credentials"]),
            examine(lab, STUN + closed_port, 1, problems=["room-server"], by_room_code="fails"),
        ]
        lab.natlab("block-udp", 1)
        took += [examine(lab, ALL_SERVERS, 1, problems=["udp-blocked"], by_room_code="works")]
        took += [examine(lab, ROOMS + STUN, 1, problems=["udp-blocked"], by_room_code="fails")]
        return f"each named, in {max(took):.1f} s at most"


# The longest come first, so that the last to end does not run alone.
SIDE_BY_SIDE = {
    "TURN outlasts its lifetimes": turn_lifetimes,
    "the host is killed and restarts": restarted_host,
    "cut link, three players": partial(cut, 3, "peer"),
    "cut link, two players": partial(cut, 2, "turn"),
    "rebinding: joiner's address": partial(rebind, 2, "address", [PORT, PORT], "drop"),
    "rebinding: joiner's ports": partial(rebind, 2, "ports", [PORT, PORT], "drop"),
    "rebinding: host's address, strays keep": partial(rebind, 1, "address", [PORT, PORT], "keep"),
    "rebinding: full-cone host": partial(rebind, 2, "address", [FULL, SYMMETRIC], "drop"),
    "rebinding: on TURN": partial(rebind, 2, "address", [SYMMETRIC, SYMMETRIC], "drop"),
    "rebinding: joiner, no relay": partial(rebind_without_relay, 2),
    "rebinding: host, no relay": partial(rebind_without_relay, 1),
    "rebinding: three players": partial(rebind, 3, "address", [PORT] * 3, "keep"),
    **{
        f"doctor: {kind}, strays {strays}": partial(doctor_on, kind, strays)
        for kind, strays in itertools.product(KINDS, STRAYS)
    },
    "doctor: no server, wrong password, no room server, no UDP": doctor_on_trouble,
    "error: no way through": no_way_through,
    "error: UDP blocked": udp_blocked,
    "error: wrong room code": wrong_room_code,
    "error: wrong TURN password": wrong_turn_password,
    "a match outlives the room server": outlives_room_server,
    **{f"rollback through two {kind} NATs": partial(rollback, kind) for kind in (PORT, SYMMETRIC)},
    **{
        f"pair: {host} hosts {joiner}, strays {strays}": partial(pair, host, joiner, strays)
        for strays, host, joiner in itertools.product(STRAYS, KINDS, KINDS)
    },
}
# These need the processor to themselves.
ALONE = {f"eight players, strays {strays}": partial(eight_players, strays) for strays in STRAYS}
