//! From the evidence to a diagnosis, and no further than the evidence goes.

use std::net::SocketAddr;

use super::diagnosis::{Diagnosis, Nat, Outlook, Problem};
use super::evidence::{Evidence, Sighting};
use crate::net::servers::turn::{Allocation, Refusal};
use crate::net::{NetworkEvent, is_public};

/// Whom the listening port lets in, of those that it has not sent to. `None` is untested.
#[derive(Clone, Copy)]
struct Filter {
    /// Another port at an IP address that it has sent to.
    other_ports: Option<bool>,
    strangers: Option<bool>,
}

pub fn judge(evidence: Evidence) -> Diagnosis {
    let (filter, problems) = (filter(&evidence), problems(&evidence));
    let nat = nat(&evidence, filter);
    let public = evidence.front.first().map(|sighting| sighting.seen_as);
    let blocked = problems.contains(&Problem::UdpBlocked);
    // A server within our own network shows nothing of the way out of it.
    let seen_from_outside =
        sightings(&evidence).next().is_some_and(|sighting| is_public(sighting.seen_as.ip()));
    let relay_over_tcp = match evidence.not_surveyed {
        Some(Allocation::Ready(relay)) => Some(relay),
        _ => None,
    };
    // A server that sees another address shows a second NAT beyond the router.
    let is_forwarded = evidence.mapped.is_some_and(|mapped| {
        sightings(&evidence).all(|it| it.seen_as.is_ipv6() || it.seen_as.ip() == mapped.ip())
    });

    let by_address = match filter.strangers {
        _ if blocked => Outlook::Fails,
        None if is_forwarded => Outlook::Works,
        Some(false) => Outlook::Fails,
        Some(true) if seen_from_outside => Outlook::Works,
        _ => Outlook::Unknown,
    };
    let by_room_code = match nat {
        _ if evidence.rooms != Some(Ok(())) => Outlook::Fails,
        _ if relay_over_tcp.is_some_and(|relay| is_public(relay.ip())) => Outlook::Works,
        _ if blocked => Outlook::Fails,
        _ if is_forwarded && by_address == Outlook::Works => Outlook::Works,
        _ if !seen_from_outside => Outlook::Unknown,
        _ if evidence.relay_works || by_address == Outlook::Works => Outlook::Works,
        Nat::Unknown => Outlook::Unknown,
        Nat::Symmetric => Outlook::SomePlayers,
        // A joiner's symmetric NAT calls from a port that nobody could foretell.
        _ => match filter.other_ports {
            Some(true) => Outlook::Works,
            Some(false) => Outlook::SomePlayers,
            None => Outlook::Unknown,
        },
    };
    let (mapped, turn_over_tcp) = (evidence.mapped, relay_over_tcp.is_some());
    Diagnosis {
        local: evidence.local,
        public,
        mapped,
        turn_over_tcp,
        nat,
        by_address,
        by_room_code,
        problems,
    }
}

fn sightings(evidence: &Evidence) -> impl Iterator<Item = &Sighting> {
    evidence.front.iter().chain(&evidence.side)
}

fn has_answered(evidence: &Evidence, place: SocketAddr) -> bool {
    sightings(evidence).any(|sighting| sighting.from == place)
}

fn filter(evidence: &Evidence) -> Filter {
    let admits = |strangers: bool| {
        let visits = evidence.visits.iter().filter(|visit| {
            let known_ip = evidence.contacted.iter().any(|server| server.ip() == visit.from.ip());
            known_ip != strangers
                && !evidence.contacted.contains(&visit.from)
                // Silence from a place that never answers is no work of the filter's.
                && (visit.arrived || has_answered(evidence, visit.from))
        });
        visits.map(|visit| visit.arrived).max()
    };
    let (other_ports, strangers) = (admits(false), admits(true));
    // Whoever lets strangers in lets acquaintances in, and the other way round for keeping out.
    Filter {
        other_ports: strangers.filter(|&admitted| admitted).or(other_ports),
        strangers: strangers.or(other_ports.filter(|&admitted| !admitted)),
    }
}

/// Whether a socket looks the same from everywhere, if it was seen from two places.
fn looks_the_same(sightings: &[Sighting]) -> Option<bool> {
    let compare = |(index, one): (usize, &Sighting)| {
        let rest =
            sightings[..index].iter().filter(|other| other.from.is_ipv4() == one.from.is_ipv4());
        rest.map(|other| other.seen_as == one.seen_as).min()
    };
    sightings.iter().enumerate().filter_map(compare).min()
}

fn nat(evidence: &Evidence, filter: Filter) -> Nat {
    let is_local = |sighting: &Sighting| evidence.local.contains(&sighting.seen_as);
    if evidence.front.first().is_some_and(is_local) {
        return Nat::None;
    }
    let stable = [&evidence.front, &evidence.side].into_iter().filter_map(|s| looks_the_same(s));
    match (stable.min(), filter.other_ports, filter.strangers) {
        (_, _, Some(true)) => Nat::FullCone,
        (None, ..) => Nat::Unknown,
        (Some(false), ..) => Nat::Symmetric,
        (Some(true), Some(false), _) => Nat::PortRestricted,
        (Some(true), Some(true), Some(false)) => Nat::Restricted,
        (Some(true), ..) => Nat::Cone,
    }
}

fn problems(evidence: &Evidence) -> Vec<Problem> {
    let silent = evidence.servers.iter().filter(|&&server| !has_answered(evidence, server));
    let mut problems: Vec<_> = silent.map(|&server| Problem::ServerSilent { server }).collect();
    let turn_is_silent = matches!(evidence.allocation, None | Some(Allocation::Pending));
    if !problems.is_empty() && sightings(evidence).next().is_none() && turn_is_silent {
        problems = vec![Problem::UdpBlocked];
    }
    let mut names = evidence.unresolved.clone();
    names.dedup();
    problems.extend(names.into_iter().map(|name| Problem::ServerName { name }));
    let has_relay =
        matches!(evidence.allocation.or(evidence.not_surveyed), Some(Allocation::Ready(_)));
    problems.extend(evidence.events.iter().cloned().filter_map(|event| match event {
        NetworkEvent::TurnUnreachable { server, reason } if !has_relay => {
            Some(Problem::TurnUnreachable { server, reason })
        }
        NetworkEvent::PortNotMapped { reason } => Some(Problem::PortMapping { reason }),
        _ => None,
    }));
    let failure = evidence.not_surveyed.filter(|_| !has_relay);
    problems.extend(match evidence.allocation.or(failure) {
        Some(Allocation::Failed(Refusal::Credentials)) => Some(Problem::TurnCredentials),
        Some(Allocation::Failed(Refusal::Redirect(_))) => {
            Some(Problem::TurnRefused { code: Some(300) })
        }
        Some(Allocation::Failed(Refusal::Other(code))) if code.is_some() || problems.is_empty() => {
            Some(Problem::TurnRefused { code })
        }
        Some(Allocation::Pending) if problems.is_empty() => {
            Some(Problem::TurnRefused { code: None })
        }
        Some(Allocation::Ready(relay)) if !evidence.relay_works => {
            Some(Problem::RelayBlocked { relay })
        }
        _ => None,
    });
    if let Some(Err(reason)) = &evidence.rooms {
        problems.push(Problem::RoomServer { reason: reason.clone() });
    }
    problems
}

#[cfg(test)]
mod tests {
    use Outlook::{Fails, SomePlayers, Unknown, Works};

    use super::super::evidence::Visit;
    use super::*;

    const SERVER: &str = "203.0.113.1:3478";
    const OTHER_PORT: &str = "203.0.113.1:3479";
    const STRANGER: &str = "203.0.113.2:3479";

    fn at(text: &str) -> SocketAddr {
        text.parse().unwrap()
    }

    fn seen(from: &str, port: u16) -> Sighting {
        Sighting { from: at(from), seen_as: ([198, 51, 100, 1], port).into() }
    }

    /// One server has answered. Each further place saw the side at a port, and called at the front.
    fn survey(places: &[(&str, u16, bool)]) -> Evidence {
        let further = places.iter().map(|&(from, port, _)| seen(from, port));
        Evidence {
            local: vec![at("10.0.0.2:7000")],
            servers: vec![at(SERVER)],
            contacted: vec![at(SERVER)],
            front: vec![seen(SERVER, 7000)],
            side: further.chain([seen(SERVER, 1)]).collect(),
            visits: places
                .iter()
                .map(|&(from, _, arrived)| Visit { from: at(from), arrived })
                .collect(),
            rooms: Some(Ok(())),
            ..Evidence::default()
        }
    }

    fn verdict(evidence: Evidence) -> (Nat, Outlook, Outlook) {
        let diagnosis = judge(evidence);
        (diagnosis.nat, diagnosis.by_address, diagnosis.by_room_code)
    }

    #[test]
    fn a_server_with_two_addresses_tells_the_four_kinds_apart() {
        for (port, other_ports, strangers, expected) in [
            (1, true, true, (Nat::FullCone, Works, Works)),
            (1, true, false, (Nat::Restricted, Fails, Works)),
            (1, false, false, (Nat::PortRestricted, Fails, SomePlayers)),
            (2, false, false, (Nat::Symmetric, Fails, SomePlayers)),
        ] {
            let places = [(OTHER_PORT, 1, other_ports), (STRANGER, port, strangers)];
            assert_eq!(verdict(survey(&places)), expected);
        }
    }

    #[test]
    fn fewer_places_prove_less() {
        assert_eq!(verdict(survey(&[])), (Nat::Unknown, Unknown, Unknown));
        assert_eq!(verdict(survey(&[(OTHER_PORT, 1, true)])), (Nat::Cone, Unknown, Works));
        assert_eq!(verdict(survey(&[(STRANGER, 1, false)])), (Nat::Cone, Fails, Unknown));
    }

    #[test]
    fn a_second_port_that_is_dead_does_not_pass_for_a_filter() {
        let visits = vec![Visit { from: at(OTHER_PORT), arrived: false }];
        assert_eq!(verdict(Evidence { visits, ..survey(&[]) }), (Nat::Unknown, Unknown, Unknown));
    }

    #[test]
    fn a_caller_that_we_had_sent_to_is_no_stranger() {
        let contacted = vec![at(SERVER), at(STRANGER)];
        let evidence = Evidence { contacted, ..survey(&[(STRANGER, 1, true)]) };
        assert_eq!(verdict(evidence), (Nat::Cone, Unknown, Unknown));
    }

    #[test]
    fn an_ipv6_server_does_not_make_the_nat_symmetric() {
        let mut evidence = survey(&[(OTHER_PORT, 1, false)]);
        evidence
            .side
            .push(Sighting { from: at("[2001:db8::1]:1"), seen_as: at("[2001:db8::2]:1") });
        assert_eq!(judge(evidence).nat, Nat::PortRestricted);
    }

    #[test]
    fn a_server_on_our_own_network_promises_nothing() {
        let mut evidence = survey(&[(STRANGER, 1, true)]);
        evidence.front[0].seen_as = evidence.local[0];
        assert_eq!(verdict(evidence), (Nat::None, Unknown, Unknown));
    }

    #[test]
    fn only_a_relay_that_carried_something_rescues_a_symmetric_nat() {
        let relay = at("203.0.113.1:50000");
        let with_relay = |relay_works| {
            let allocation = Some(Allocation::Ready(relay));
            let found =
                judge(Evidence { allocation, relay_works, ..survey(&[(STRANGER, 2, false)]) });
            (found.by_room_code, found.problems)
        };
        assert_eq!(with_relay(true), (Works, vec![]));
        assert_eq!(with_relay(false), (SomePlayers, vec![Problem::RelayBlocked { relay }]));
    }

    #[test]
    fn a_relay_over_tcp_lets_a_player_with_no_udp_host_by_room_code() {
        let not_surveyed = Some(Allocation::Ready(at("203.0.113.1:50000")));
        let found = judge(Evidence { front: vec![], side: vec![], not_surveyed, ..survey(&[]) });
        assert_eq!(
            (found.by_address, found.by_room_code, found.turn_over_tcp),
            (Fails, Works, true)
        );
        assert_eq!(found.problems, [Problem::UdpBlocked]);
    }

    #[test]
    fn the_routers_word_counts_unless_a_server_shows_otherwise() {
        let by_address = |mapped, places| {
            judge(Evidence { mapped: Some(at(mapped)), ..survey(places) }).by_address
        };
        assert_eq!(by_address("198.51.100.1:7000", &[]), Works);
        assert_eq!(by_address("198.51.100.2:7000", &[]), Unknown);
        assert_eq!(by_address("198.51.100.1:7000", &[(STRANGER, 1, false)]), Fails);
    }

    #[test]
    fn udp_is_blamed_only_when_servers_were_asked_and_all_were_silent() {
        let servers = vec![at(SERVER), at(STRANGER)];
        let one_silent = Evidence { servers, ..survey(&[]) };
        let all_silent = Evidence { front: vec![], side: vec![], ..one_silent.clone() };
        assert_eq!(judge(one_silent).problems, [Problem::ServerSilent { server: at(STRANGER) }]);
        assert_eq!(judge(all_silent.clone()).problems, [Problem::UdpBlocked]);
        assert_eq!(verdict(all_silent), (Nat::Unknown, Fails, Fails));
        assert_eq!(judge(Evidence::default()).problems, []);
    }
}
