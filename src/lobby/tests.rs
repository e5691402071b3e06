use std::time::Duration;

use rand::SeedableRng;

use super::*;
use crate::net::fake::FakeNet;
use crate::net::{Address, MeshEvent, Remote, StrangerId, Topic};
use crate::session::Config;

pub struct Peer {
    pub role: LobbyRole,
    pub net: FakeNet,
}

impl Peer {
    pub fn new(own: u8, config: Config) -> Self {
        let role = LobbyRole::new(config.check().unwrap().lobby, SeedableRng::seed_from_u64(0));
        Self { role, net: FakeNet::new(own, &[]) }
    }

    fn outputs(&mut self) -> Vec<Output> {
        std::iter::from_fn(|| self.role.poll_output()).collect()
    }
}

/// How the match began for a peer that has been told to load it.
pub fn setup_of(peer: &Peer) -> MatchSetup {
    let (start, role) = (peer.role.underway().unwrap().start.clone(), &peer.role);
    MatchSetup::new(start, role.config.policy.rules, role.own_id().unwrap())
}

/// Peer 1 asks peer 0 to let it in. Both are ready, so that the match loads.
pub fn join(guest: Config) -> Result<[Peer; 2], JoinError> {
    let mut peers = [Peer::new(0, Config::new("game", "1")), Peer::new(1, guest)];
    let [host, guest] = &mut peers;
    host.role.host(&mut host.net);
    guest.role.join(Destination::Addresses(vec![Address::opaque(0)]), &mut guest.net);
    guest.role.on_join_event(MeshEvent::HostAnswered(StrangerId(0)), &mut guest.net)?;
    for round in 0..8 {
        let [to, from] = peers.get_disjoint_mut([round % 2, 1 - round % 2]).unwrap();
        for (receiver, message) in from.net.sent.drain(..) {
            let sender = 1 - round as u8 % 2;
            let is_stranger = matches!(receiver, Remote::Stranger(_)) || to.role.is_joining();
            let sender =
                if is_stranger { StrangerId(sender.into()).into() } else { PeerId(sender).into() };
            if to.role.is_joining() {
                to.role.on_join_event(MeshEvent::Message(sender, message), &mut to.net)?;
            } else {
                to.role.on_message(sender, Topic::read(&message).unwrap().1, &mut to.net).unwrap();
            }
        }
        if to.role.underway().is_none() {
            to.role.set_ready(true, &mut to.net);
        }
        to.role.poll(&mut to.net)?;
        to.outputs();
    }
    Ok(peers)
}

#[test]
fn a_joiner_gets_a_seat_and_loads_the_match_that_the_host_does() {
    let [host, guest] = join(Config::new("game", "1")).unwrap();
    assert_eq!(host.role.underway().unwrap().start, guest.role.underway().unwrap().start);
    assert_eq!(guest.role.lobby().unwrap().seat_of(PeerId(1)), Some(SeatId(1)));
}

#[test]
fn another_version_is_refused_with_both_named() {
    let refusal = JoinError::GameVersion { host: "1".into(), ours: "2".into() };
    assert_eq!(join(Config::new("game", "2")).err(), Some(refusal));
}

#[test]
fn a_silent_guest_is_put_out_after_the_timeout_and_no_sooner() {
    let [mut host, _] = join(Config::new("game", "1")).unwrap();
    host.net.links.get_mut(&PeerId(1)).unwrap().silent_since = Some(host.net.now);
    for (wait, members) in [(9999, 2), (1, 1)] {
        host.net.now += Duration::from_millis(wait);
        host.role.poll(&mut host.net).unwrap();
        assert_eq!(host.role.lobby().unwrap().members().len(), members);
    }
}

#[test]
fn one_who_comes_back_skips_the_review_only_to_watch() {
    for spectates in [true, false] {
        let mut host =
            Peer::new(0, Config::new("game", "1").seats(3).spectators(1).review_joins(true));
        host.role.host(&mut host.net);
        let apply = |host: &mut Peer, spectates| {
            let profile =
                Config::new("game", "1").spectate(spectates).check().unwrap().lobby.profile;
            let application = Application::new(&profile, &FakeNet::new(1, &[]));
            host.role.on_application(StrangerId(1), application, true, &mut host.net);
            host.outputs().into_iter().find_map(|output| match output {
                Output::Event(LobbyEvent::JoinRequest { request, spectates, .. }) => {
                    Some((request, spectates))
                }
                _ => None,
            })
        };
        let (request, _) = apply(&mut host, true).unwrap();
        host.role.answer(request, Ok(()), &mut host.net).unwrap();
        assert_eq!(
            apply(&mut host, spectates).map(|(_, spectates)| spectates),
            (!spectates).then_some(false)
        );
    }
}
