//! Other people's TURN servers, and networks that carry no UDP.

use std::net::IpAddr;

use quickmarch::sim::NatKind::{PortRestricted, Symmetric};
use quickmarch::sim::{Servers, TurnHabit};
use quickmarch::{ConfigError, JoinError, NetworkEvent, Obstacle, Phase, Route, SessionError};

use crate::nats::code;
use crate::table::{Table, config, secs};

/// What an ordinary lost datagram can cost, in seconds.
const HITCH: f64 = 0.3;

impl Table {
    /// Two players behind symmetric NATs, in a match that only the server can carry.
    fn relayed(seed: u64, servers: [Servers; 2], habits: &[TurnHabit]) -> Self {
        let mut table = Self::empty("broadband", seed);
        habits.iter().for_each(|&habit| table.network.add_turn_habit(habit));
        for servers in servers {
            let router = table.router(Symmetric);
            table.enter_slow_room(router, servers, 2);
        }
        table.start();
        assert_eq!(table.route(0, 1), Route::Turn);
        table
    }

    /// At few ticks a second, so that long matches are cheap.
    fn enter_slow_room(
        &mut self,
        router: Option<quickmarch::sim::Router>,
        servers: Servers,
        seats: usize,
    ) {
        let machine = self.network.add_machine_behind(router);
        self.network.set_servers(machine, servers);
        let config = config().seats(seats).tick_rate(20);
        let session = match self.players.len() {
            0 => self.network.host_room(machine, code(), config),
            _ => self.network.join_room(machine, code(), config),
        };
        let player = self.seat(machine, session.unwrap());
        self.run_until(|table| table[player].phase() != Phase::Joining);
    }

    fn enter_without_udp(&mut self, seats: usize) {
        let router = self.router(PortRestricted);
        let machine = self.network.add_machine_behind(router);
        self.network.set_servers(machine, Servers::Turn);
        self.network.block_udp(machine);
        let session = match self.players.len() {
            0 => self.network.host_room(machine, code(), config().seats(seats)),
            _ => self.network.join_room(machine, code(), config()),
        };
        let player = self.seat(machine, session.unwrap());
        self.run_until(|table| table[player].phase() != Phase::Joining);
    }

    fn longest_stall_until(&mut self, second: f64) -> f64 {
        let mut longest = 0.0f64;
        while self.network.now() < secs(second) {
            longest = longest.max(self.longest_stall());
        }
        longest
    }

    fn troubles(&self, player: usize) -> Vec<NetworkEvent> {
        let mut events = self.network_events(player);
        events.retain(|event| *event != NetworkEvent::RoomOpened);
        events
    }
}

#[test]
fn a_player_with_no_udp_hosts_or_joins_over_tcp_and_is_told_only_that() {
    for blocked in 0..4 {
        let mut table = Table::empty("wifi", blocked as u64);
        for player in 0..4 {
            let began = table.network.now();
            if player == blocked {
                table.enter_without_udp(4);
            } else {
                let router = table.router(PortRestricted);
                table.enter_room(router, Servers::Stun, 4);
            }
            assert!(table.network.now() - began < secs(5.0), "{player} of {blocked}");
        }
        table.start();
        table.run(6.0);
        let troubles = table.troubles(blocked);
        assert!(
            matches!(troubles[..], [NetworkEvent::TurnOverTcp { tls: false, .. }]),
            "{troubles:?}"
        );
        table.assert_all_finish();
    }
}

#[test]
fn two_players_with_no_udp_play_each_other() {
    let mut table = Table::empty("broadband", 1);
    (0..2).for_each(|_| table.enter_without_udp(2));
    table.start();
    assert!(table.longest_stall() < 1.0);
    table.assert_all_finish();
}

#[test]
fn tcp_is_not_taken_where_udp_is_only_slow_or_lossy() {
    for seed in 0..40 {
        let mut table = Table::empty("awful", seed);
        table.enter_room(None, Servers::Turn, 2);
        table.run(10.0);
        assert_eq!(
            (table.troubles(0), table.network.turn_usage().held),
            (vec![], 1),
            "seed {seed}"
        );
    }
}

#[test]
fn a_match_moves_to_tcp_when_udp_stops_in_the_middle() {
    for seed in 0..4 {
        let mut table = Table::relayed(seed, [Servers::Turn; 2], &[]);
        table.network.block_udp(table.players[seed as usize % 2].machine);
        let stall = table.longest_stall();
        assert!(stall < 7.0, "seed {seed}: {stall}");
        table.assert_all_finish();
    }
}

#[test]
fn a_connection_that_dies_without_a_word_is_replaced() {
    let mut table = Table::empty("broadband", 1);
    table.enter_room(None, Servers::Stun, 2);
    table.enter_without_udp(2);
    table.start();
    table.network.rebind(table.players[1].machine);
    let stall = table.longest_stall();
    assert!(stall < 7.0, "{stall}");
    table.assert_all_finish();
}

#[test]
fn a_server_that_restarts_stalls_a_relayed_match_for_under_five_seconds() {
    for habits in [&[][..], &[TurnHabit::IgnoresStrangers]] {
        for (seed, guest) in (0..6).zip([Servers::Turn, Servers::Stun].into_iter().cycle()) {
            let mut table = Table::relayed(seed, [Servers::Turn, guest], habits);
            table.run(seed as f64 * 0.7);
            table.network.restart_turn_server(secs(0.5));
            let stall = table.longest_stall();
            assert!(stall < 5.0, "{habits:?}, seed {seed}: {stall}");
            table.assert_all_finish();
        }
    }
}

#[test]
fn a_host_that_waits_alone_finds_out_in_time_that_its_allocation_is_gone() {
    for habits in [&[][..], &[TurnHabit::IgnoresStrangers]] {
        let mut table = Table::empty("broadband", 1);
        habits.iter().for_each(|&habit| table.network.add_turn_habit(habit));
        let [first, second] = [(); 2].map(|()| table.router(Symmetric));
        table.enter_room(first, Servers::Turn, 2);
        table.run(20.0);
        table.network.restart_turn_server(secs(0.5));
        table.run(5.0);
        table.enter_room(second, Servers::Stun, 2);
        assert_eq!(table[1].phase(), Phase::Lobby, "{habits:?}");
    }
}

#[test]
fn a_peer_that_the_server_forbids_costs_only_its_own_channel() {
    let mut table = Table::empty("broadband", 1);
    let router = table.router(Symmetric);
    table.enter_slow_room(router, Servers::Turn, 3);
    let router = table.router(Symmetric);
    table.enter_slow_room(router, Servers::Stun, 3);
    table.enter_slow_room(None, Servers::Stun, 3);
    let IpAddr::V4(third) = table[2].local_address().unwrap().as_udp().unwrap().ip() else {
        panic!()
    };
    table.network.add_turn_habit(TurnHabit::Forbids(third));
    table.start();
    table.cut_between(&[0, 1], &[2], 8.0);
    table.run(30.0);
    let usage = table.network.turn_usage();
    assert!(usage.refusals > 0 && usage.allocations == 1, "{usage:?}");
    assert_eq!(table.troubles(0), []);
    table.assert_all_finish();
}

#[test]
fn players_who_get_through_directly_cost_no_permission() {
    let mut table = Table::empty("broadband", 1);
    for _ in 0..12 {
        let router = table.router(PortRestricted);
        table.enter_slow_room(router, Servers::Turn, 13);
    }
    table.run(5.0);
    assert_eq!(table.network.turn_usage().permissions, 0);
}

#[test]
fn a_refresh_that_is_refused_for_want_of_room_keeps_the_channel() {
    let mut table =
        Table::relayed(1, [Servers::Turn, Servers::Stun], &[TurnHabit::LimitsPermissions(1)]);
    let stall = table.longest_stall_until(320.0);
    assert!(table.network.turn_usage().refusals > 0 && stall < 0.5, "{stall}");
    table.assert_all_finish();
}

#[test]
fn new_credentials_keep_a_relayed_match_going_past_the_end_of_the_old() {
    let expiry = TurnHabit::ExpiresCredentials(secs(100.0));
    for (habits, longest) in [(&[expiry][..], HITCH), (&[expiry, TurnHabit::HoldsToTheUser], 5.0)] {
        let mut table = Table::relayed(1, [Servers::Turn, Servers::Stun], habits);
        table[0].set_turn_credentials(Servers::ADDRESS, "later", Servers::PASSWORD).unwrap();
        let stall = table.longest_stall_until(320.0);
        assert!(stall < longest, "{habits:?}: {stall}");
        table.assert_all_finish();
    }
}

#[test]
fn a_game_is_told_once_that_its_credentials_have_expired_in_time_to_give_new_ones() {
    let habits = [TurnHabit::ExpiresCredentials(secs(100.0))];
    let mut table = Table::relayed(1, [Servers::Turn, Servers::Stun], &habits);
    assert!(table.longest_stall_until(280.0) < HITCH);
    assert!(matches!(table.troubles(0)[..], [NetworkEvent::TurnCredentials { .. }]));
    table[0].set_turn_credentials(Servers::ADDRESS, "later", Servers::PASSWORD).unwrap();
    assert!(table.longest_stall_until(320.0) < HITCH);
    table.assert_all_finish();
}

#[test]
fn a_wrong_password_can_be_put_right_and_a_wrong_server_or_an_empty_user_is_refused() {
    let mut table = Table::empty("broadband", 1);
    table.enter_room(None, Servers::TurnWithWrongPassword, 2);
    table.run(5.0);
    assert_eq!(
        table[0].set_turn_credentials("other", "a", "b"),
        Err(ConfigError::UnknownTurnServer)
    );
    assert_eq!(
        table[0].set_turn_credentials(Servers::ADDRESS, "", "b"),
        Err(ConfigError::TurnCredentials)
    );
    assert_eq!(table.network.turn_usage().held, 0);
    table[0].set_turn_credentials(Servers::ADDRESS, "player", Servers::PASSWORD).unwrap();
    table.run(2.0);
    assert_eq!(table.network.turn_usage().held, 1);
}

#[test]
fn a_redirect_is_followed_and_a_circle_of_them_is_not() {
    let mut table = Table::relayed(1, [Servers::Turn, Servers::Stun], &[TurnHabit::Redirects]);
    assert_eq!(table.troubles(0), []);
    table.assert_all_finish();

    let mut table = Table::empty("broadband", 1);
    table.network.add_turn_habit(TurnHabit::RedirectsForEver);
    table.enter_room(None, Servers::TurnOverUdp, 2);
    table.run(40.0);
    assert!(matches!(table.troubles(0)[..], [NetworkEvent::TurnRefused { code: 300, .. }]));
}

#[test]
fn a_servers_dead_addresses_do_not_read_as_blocked_udp() {
    let mut table = Table::relayed(1, [Servers::TurnWithDeadAddresses; 2], &[]);
    assert!(table.network.now() < secs(5.0));
    table.run(10.0);
    assert_eq!([table.troubles(0), table.troubles(1)], [[], []]);
    table.assert_all_finish();
    table.players.iter().for_each(|player| player.session.leave());
    table.run(3.0);
    assert_eq!(table.network.turn_usage().held, 0);
}

#[test]
fn a_name_that_cannot_be_looked_up_is_one_event_and_play_goes_on() {
    let mut table = Table::empty("broadband", 1);
    (0..2).for_each(|_| _ = table.enter_room(None, Servers::UnknownName, 2));
    assert!(table.network.now() < secs(1.0));
    table.start();
    table.run(30.0);
    let troubles = table.troubles(0);
    assert!(
        matches!(&troubles[..], [NetworkEvent::LookupFailed { name, .. }] if name == "unknown.test")
    );
    table.assert_all_finish();
}

#[test]
fn behind_nats_such_a_name_is_named_as_the_cause() {
    let mut table = Table::empty("broadband", 1);
    for servers in [Servers::Stun, Servers::UnknownName] {
        let router = table.router(PortRestricted);
        table.enter_room(router, servers, 2);
    }
    let Some(SessionError::Join(JoinError::NoRoute(no_route))) = table.players[1].ending() else {
        panic!("it joined")
    };
    assert_eq!(no_route.cause, Obstacle::ServerName);
}
