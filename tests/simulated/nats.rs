//! Forming the mesh through NATs, and keeping it.

use quickmarch::sim::{Nat, NatKind, Router, Servers};
use quickmarch::{
    Event, JoinError, NetworkEvent, Obstacle, PeerId, Phase, RoomCode, Route, SessionError, Side,
};

use crate::profiles::{clean, scenario};
use crate::table::{Order, Table, config, secs};

use NatKind::{FullCone, PortRestricted, Restricted, Symmetric};

const KINDS: [Option<NatKind>; 5] =
    [None, Some(FullCone), Some(Restricted), Some(PortRestricted), Some(Symmetric)];

fn pairings() -> impl Iterator<Item = [Option<NatKind>; 2]> {
    KINDS.into_iter().flat_map(|first| KINDS.map(|second| [first, second]))
}

fn can_punch(pair: [Option<NatKind>; 2]) -> bool {
    !(pair.contains(&Some(Symmetric))
        && pair.iter().all(|kind| matches!(kind, Some(Symmetric | PortRestricted))))
}

pub fn code() -> RoomCode {
    "k7qx2m".parse().unwrap()
}

impl Table {
    pub fn router(&mut self, kind: NatKind) -> Option<Router> {
        Some(self.network.add_router(Nat::new(kind), None))
    }

    /// Adds a player who hosts the room if it is the first, and otherwise joins it.
    pub fn enter_room(&mut self, router: Option<Router>, servers: Servers, seats: usize) -> usize {
        let machine = self.network.add_machine_behind(router);
        self.network.set_servers(machine, servers);
        let config = config().seats(seats).player_name(format!("P{}", self.players.len()));
        let session = match self.players.len() {
            0 => self.network.host_room(machine, code(), config),
            _ => self.network.join_room(machine, code(), config),
        };
        let player = self.seat(machine, session.unwrap());
        self.run_until(|table| table[player].phase() != Phase::Joining);
        player
    }

    fn join_behind(&mut self, router: Option<Router>) {
        let machine = self.network.add_machine_behind(router);
        let session = self.network.join(machine, self.players[0].machine, config()).unwrap();
        let player = self.seat(machine, session);
        self.run_until(|table| table[player].phase() == Phase::Lobby);
    }

    pub fn route(&self, from: usize, to: u8) -> Route {
        self[from]
            .stats()
            .links
            .iter()
            .find(|link| link.peer == PeerId(to))
            .expect("there is no link")
            .route
    }

    /// The longest that the first player goes without a tick in the next ten seconds.
    pub fn longest_stall(&mut self) -> f64 {
        let (mut tick, mut still, mut longest) = (self[0].stats().tick, 0.0, 0.0f64);
        for _ in 0..200 {
            self.run(0.05);
            still = if std::mem::replace(&mut tick, self[0].stats().tick) == self[0].stats().tick {
                still + 0.05
            } else {
                0.0
            };
            longest = longest.max(still);
        }
        longest
    }

    #[track_caller]
    pub fn assert_all_finish(&mut self) {
        self.finish();
        self.assert_agreed();
        assert_eq!(self[0].lobby().unwrap().members().len(), self.players.len());
    }

    pub fn network_events(&self, player: usize) -> Vec<NetworkEvent> {
        self.players[player].find(|event| {
            if let Event::Network(event) = event { Some(event.clone()) } else { None }
        })
    }
}

#[test]
#[ignore = "a long search"]
fn every_pairing_behind_a_reachable_host_connects_and_directly_where_it_can() {
    for pair in pairings() {
        for seed in 0..100 {
            let mut scenario = scenario("20,3,5", 3, 1.0).seed(seed);
            for (slot, kind) in (1..).zip(pair).filter_map(|(slot, kind)| Some((slot, kind?))) {
                scenario = scenario.nat(slot, Nat::new(kind).keeps_strays(seed % 2 == 1));
            }
            let report = scenario.run(quickmarch::sim::Noise::default()).unwrap();
            let routes: Vec<Vec<_>> = report
                .peers
                .iter()
                .map(|peer| peer.routes.values().map(|route| route.name()).collect())
                .collect();
            let between = if can_punch(pair) { "direct" } else { "peer" };
            assert!(report.is_success(), "{pair:?}, seed {seed}: {report:?}");
            assert_eq!(
                routes,
                [["direct", "direct"], ["direct", between], ["direct", between]],
                "{pair:?}, seed {seed}"
            );
        }
    }
}

#[test]
#[ignore = "a long match"]
fn every_pairing_meets_by_room_code_and_needs_only_one_turn_account() {
    for pair in pairings() {
        for seed in 0..12 {
            let mut table = Table::empty("20,3,5", seed);
            for (player, kind) in (0..).zip(pair) {
                let router = kind.map(|kind| {
                    table.network.add_router(Nat::new(kind).keeps_strays(seed % 2 == 1), None)
                });
                table.enter_room(
                    router,
                    if seed % 3 == player { Servers::Stun } else { Servers::Turn },
                    2,
                );
            }
            assert!(
                table.players[1].ending().is_none(),
                "{pair:?}, seed {seed}: {:?}",
                table.players[1].ending()
            );
            table.start();
            let expected = if can_punch(pair) { Route::Direct } else { Route::Turn };
            assert_eq!(
                [table.route(0, 1), table.route(1, 0)],
                [expected; 2],
                "{pair:?}, seed {seed}"
            );
            table.assert_all_finish();
        }
    }
}

#[test]
fn players_behind_one_router_link_with_and_without_hairpinning() {
    for hairpinning in [false, true] {
        let mut table = Table::hosted("broadband", 1, config().seats(5));
        let shared =
            table.network.add_router(Nat::new(PortRestricted).hairpinning(hairpinning), None);
        (0..4).for_each(|_| table.join_behind(Some(shared)));
        table.start();
        assert!(
            table
                .players
                .iter()
                .flat_map(|player| player.session.stats().links)
                .all(|link| link.route == Route::Direct)
        );
        table.assert_all_finish();
    }
}

#[test]
fn neighbours_behind_one_carrier_nat_link_directly_only_if_it_hairpins() {
    for (hairpinning, route) in [(true, Route::Direct), (false, Route::Peer(PeerId(0)))] {
        let mut table = Table::hosted("broadband", 1, config().seats(4));
        let carrier =
            table.network.add_router(Nat::new(PortRestricted).hairpinning(hairpinning), None);
        for outer in [Some(carrier), Some(carrier), None] {
            let home = table.network.add_router(Nat::new(PortRestricted), outer);
            table.join_behind(Some(home));
        }
        table.start();
        assert_eq!(
            (table.route(1, 2).name(), table.route(1, 3), table.route(2, 3)),
            (route.name(), Route::Direct, Route::Direct)
        );
        table.assert_all_finish();
    }
}

#[test]
fn mappings_that_expire_in_seconds_survive_a_long_lobby() {
    let mut table = Table::hosted("broadband", 1, config().seats(3));
    for _ in 0..2 {
        let router = table.network.add_router(Nat::new(PortRestricted).timeout(secs(5.0)), None);
        table.join_behind(Some(router));
    }
    for _ in 0..600 {
        table.run(1.0);
        assert_eq!(table.route(1, 2), Route::Direct);
    }
}

#[test]
#[ignore = "a long match"]
fn a_turn_match_outlasts_allocations_permissions_and_nonces() {
    let behind =
        |scenario: quickmarch::sim::Scenario, slot| scenario.nat(slot, Nat::new(Symmetric));
    let report = clean(
        [0, 1]
            .into_iter()
            .fold(scenario("broadband", 2, 1500.0).config(config().tick_rate(20)), behind),
    );
    assert!(
        report.stall < 0.01
            && report.peers.iter().all(|peer| peer.routes.values().eq([&Route::Turn])),
        "{report:?}"
    );
}

#[test]
#[ignore = "a long search"]
fn a_cut_link_is_rerouted_through_the_nearest_peer_and_comes_back() {
    for seed in 0..10 {
        let mut table = Table::playing("broadband", seed, 4, config());
        table.network.set_link(table.players[0].machine, "time_ms,delay_ms\n0,40".parse().unwrap());
        table.run(3.0);
        let [a, b] = [1, 2].map(|player| table.players[player].machine);
        table.network.cut(a, b, secs(20.0));
        if seed % 2 == 0 {
            table.network.cut(b, a, secs(20.0));
        }
        assert!(table.longest_stall() < 1.0);
        assert_eq!(table.route(1, 2), Route::Peer(PeerId(3)), "seed {seed}");
        table.run(45.0);
        assert_eq!([table.route(1, 2), table.route(2, 1)], [Route::Direct; 2]);
        table.assert_all_finish();
    }
}

#[test]
fn with_no_third_peer_a_cut_link_moves_to_turn() {
    let mut table = Table::empty("broadband", 1);
    for servers in [Servers::Stun, Servers::Turn] {
        let router = table.router(PortRestricted);
        table.enter_room(router, servers, 2);
    }
    table.start();
    let [a, b] = [0, 1].map(|player| table.players[player].machine);
    [(a, b), (b, a)].into_iter().for_each(|(from, to)| table.network.cut(from, to, secs(1000.0)));
    assert!(table.longest_stall() < 2.0);
    assert_eq!(table.route(0, 1), Route::Turn);
    table.assert_all_finish();
}

#[test]
#[ignore = "a long match"]
fn a_player_whose_address_changes_keeps_its_place_and_gets_its_direct_links_back() {
    for (seed, moves) in [false, true].into_iter().cycle().take(10).enumerate() {
        let mut table = Table::empty("broadband", seed as u64);
        table.enter_room(None, Servers::Stun, 3);
        for _ in 0..2 {
            let router = table.router(PortRestricted);
            table.enter_room(router, Servers::Stun, 3);
        }
        table.start();
        let (machine, mobile) = (table.players[1].machine, table.router(PortRestricted));
        if moves {
            table.network.move_machine(machine, mobile)
        } else {
            table.network.rebind(machine)
        }
        table[1].submit(Order::Number(1)).unwrap();
        assert!(table.longest_stall() < 2.5, "seed {seed}");
        assert_eq!([table.route(1, 0), table.route(1, 2)], [Route::Direct; 2], "seed {seed}");
        table.assert_all_finish();
    }
}

#[test]
#[ignore = "a long match"]
fn a_rebinding_between_two_strict_nats_is_mended_through_turn() {
    for kind in [PortRestricted, Symmetric] {
        for seed in 0..10 {
            let scenario = scenario("broadband", 2, 20.0)
                .seed(seed)
                .nat(0, Nat::new(kind))
                .nat(1, Nat::new(kind));
            let report = clean(scenario.fault(format!("rebind:{}@8", seed % 2).parse().unwrap()));
            assert!(
                report.stall < 0.2 && report.peers[0].events.is_empty(),
                "{kind:?}, seed {seed}: {report:?}"
            );
        }
    }
}

#[test]
fn a_relayed_pair_keeps_trying_but_sends_little_to_an_address_that_never_answers() {
    let mut table = Table::hosted("lan", 1, config().seats(3));
    (0..2).for_each(|_| table.join_behind(None));
    let [a, b] = [1, 2].map(|player| table.players[player].machine);
    [(a, b), (b, a)].into_iter().for_each(|(from, to)| table.network.cut(from, to, secs(300.0)));
    table.run(290.0);
    assert_eq!(table.route(1, 2), Route::Peer(PeerId(0)));
    table.run(80.0);
    assert_eq!(table.route(1, 2), Route::Direct);
}

#[test]
fn with_no_way_through_both_are_told_the_pair_the_cause_and_the_remedy() {
    for (servers, cause, side, remedy) in [
        ([Servers::Stun, Servers::Stun], Obstacle::SymmetricNat, Side::Joiner, "set a TURN server"),
        ([Servers::None, Servers::Stun], Obstacle::NoStunServer, Side::Host, "set a STUN"),
        (
            [Servers::Stun, Servers::TurnWithWrongPassword],
            Obstacle::TurnCredentials,
            Side::Joiner,
            "password is wrong",
        ),
    ] {
        let mut table = Table::empty("broadband", 1);
        for (kind, servers) in [PortRestricted, Symmetric].into_iter().zip(servers) {
            let router = table.router(kind);
            table.enter_room(router, servers, 2);
        }
        assert!(table.network.now() < secs(15.0));
        table.run(1.0);
        let Some(SessionError::Join(JoinError::NoRoute(no_route))) = table.players[1].ending()
        else {
            panic!("it joined")
        };
        assert_eq!((no_route.cause, no_route.side), (cause, side));
        assert!(
            ["\"P0\"", "\"P1\"", remedy].iter().all(|words| no_route.to_string().contains(words)),
            "{no_route}"
        );
        assert_eq!(
            table.network_events(0).last(),
            Some(&NetworkEvent::JoinerUnreachable(no_route))
        );
    }
}

#[test]
fn a_network_that_blocks_udp_is_named_as_the_cause() {
    let mut table = Table::empty("broadband", 1);
    table.enter_room(None, Servers::Turn, 2);
    let machine = table.network.add_machine();
    table.network.set_servers(machine, Servers::TurnOverUdp);
    table.network.block_udp(machine);
    let session = table.network.join_room(machine, code(), config()).unwrap();
    table.seat(machine, session);
    table.run(11.0);
    assert!(
        table.players[1]
            .ending()
            .unwrap()
            .to_string()
            .contains("on the joiner's side, so the network there probably blocks UDP")
    );
}

#[test]
fn an_empty_room_and_a_taken_code_each_say_so() {
    let mut table = Table::empty("broadband", 1);
    table.enter_room(None, Servers::None, 2);
    let [rival, lost] = [(); 2].map(|()| table.network.add_machine());
    let session = table.network.host_room(rival, code(), config()).unwrap();
    table.seat(rival, session);
    let session = table.network.join_room(lost, "nope".parse().unwrap(), config()).unwrap();
    table.seat(lost, session);
    table.run(5.0);
    assert_eq!(table.network_events(1), [NetworkEvent::RoomOpened, NetworkEvent::RoomTaken]);
    assert_eq!(table.network_events(0), [NetworkEvent::RoomOpened]);
    assert_eq!(table.players[2].ending().unwrap().to_string(), "no match has the room code NOPE");
}

#[test]
fn a_bystander_at_the_hosts_local_address_is_not_taken_for_the_host() {
    let mut table = Table::empty("broadband", 1);
    let [far, near] = [(); 2].map(|()| table.router(PortRestricted));
    table.enter_room(far, Servers::Stun, 2);
    let bystander = table.network.add_machine_behind(near);
    let other_lobby = table.network.host::<Order>(bystander, config()).unwrap();
    assert_eq!(other_lobby.local_address(), table[0].local_address());
    table.enter_room(near, Servers::Stun, 2);
    assert_eq!([&table[0], &other_lobby].map(|host| host.lobby().unwrap().members().len()), [2, 1]);
}

#[test]
fn with_no_relay_at_all_a_change_of_address_is_mended_through_the_room() {
    for seed in 0..12 {
        let (mut table, players) = (Table::empty("broadband", seed), 2 + seed as usize / 8);
        for _ in 0..players {
            let router = table.router(PortRestricted);
            table.enter_room(router, Servers::Stun, players);
        }
        table.start();
        let (machine, mobile) =
            (table.players[seed as usize % 2].machine, table.router(PortRestricted));
        if seed % 4 < 2 {
            table.network.move_machine(machine, mobile)
        } else {
            table.network.rebind(machine)
        }
        assert!(table.longest_stall() < 5.0, "seed {seed}");
        assert_eq!(table.route(0, 1), Route::Direct);
        table.assert_all_finish();
    }
}

#[test]
#[ignore = "a long match"]
fn guests_are_introduced_even_when_their_links_to_the_host_go_through_each_other() {
    let kinds = ["symmetric", "restricted", "restricted", "port-restricted", "symmetric"];
    for seed in 0..20 {
        let scenario = crate::profiles::scenario("intercontinental", 5, 1.0).seed(seed);
        let scenario = (0..)
            .zip(kinds)
            .fold(scenario, |scenario, (slot, kind)| scenario.nat(slot, kind.parse().unwrap()));
        assert!(
            scenario.run(quickmarch::sim::Noise::default()).unwrap().is_success(),
            "seed {seed}"
        );
    }
}

#[test]
fn a_pair_with_no_common_neighbour_is_carried_by_a_third_peer() {
    let mut table = Table::playing("broadband", 1, 4, config());
    table.cut_between(&[0], &[2, 3], 1000.0);
    table.cut_between(&[1], &[3], 1000.0);
    table[0].submit(Order::Bytes((0..20_000u32).map(|n| ((n * n) >> 7) as u8).collect())).unwrap();
    table.run(20.0);
    assert!(
        matches!(table.route(0, 3), Route::Peer(_))
            && table.players[3].game.orders_of(0).len() == 1
    );
    table.assert_all_finish();
}
