//! A match survives its players.

use quickmarch::sim::{EventKind, Forgery, Noise, Servers, Status};
use quickmarch::{
    Change, DropReason, Event, LobbyChange, LobbyEvent, MatchResult, Payload, PeerId, Phase,
    SeatId, SessionError, SubmitError, TickNumber,
};

use crate::profiles::{scenario, with_faults};
use crate::table::{Order, Table, config, endless_patience, secs};

impl Table {
    pub fn cut_between(&mut self, side: &[usize], other: &[usize], seconds: f64) {
        for (&a, &b) in side.iter().flat_map(|a| other.iter().map(move |b| (a, b))) {
            let [a, b] = [a, b].map(|player| self.players[player].machine);
            self.network.cut(a, b, secs(seconds));
            self.network.cut(b, a, secs(seconds));
        }
    }

    /// Finishes the match, and returns the drops that all who remain agree on.
    #[track_caller]
    pub fn agreed_drops(&mut self) -> Vec<(u8, DropReason)> {
        self.finish();
        self.assert_agreed();
        let changes = &self.present().next().unwrap().game.changes;
        changes
            .iter()
            .filter_map(|(_, change)| {
                if let Change::Dropped { seat, reason, .. } = change {
                    Some((seat.0, *reason))
                } else {
                    None
                }
            })
            .collect()
    }

    fn host_seen_by_all(&self) -> PeerId {
        let hosts: Vec<_> =
            self.present().map(|player| player.session.lobby().unwrap().host()).collect();
        assert!(hosts.windows(2).all(|pair| pair[0] == pair[1]), "{hosts:?}");
        hosts[0]
    }
}

#[test]
#[ignore = "a long search"]
fn killing_any_slot_leaves_the_survivors_agreed_and_playing() {
    for players in [2, 4, 8] {
        for seed in 0..24 {
            let (victim, at) = (seed as usize % players, 1.0 + seed as f64 * 0.013);
            let scenario = scenario("wifi", players, 4.0)
                .seed(seed)
                .config(config().silence_timeout(secs(2.0)));
            let report = scenario
                .fault(format!("kill:{victim}@{at}").parse().unwrap())
                .run(Noise::default())
                .unwrap();
            assert!(report.is_success(), "{players} players, seed {seed}: {report:?}");
            for survivor in report.peers.iter().filter(|peer| peer.status != Status::Dead) {
                let new_host = survivor
                    .events
                    .iter()
                    .any(|event| matches!(event.kind, EventKind::HostChanged { .. }));
                assert_eq!(
                    (survivor.tick, survivor.events.len(), new_host),
                    (
                        TickNumber(240),
                        1 + usize::from(victim == 0) + usize::from(players == 2),
                        victim == 0
                    )
                );
                assert_eq!(survivor.result == Some(MatchResult::Agreed), players > 2);
            }
        }
    }
}

#[test]
fn survivors_agree_when_the_last_command_reached_only_one() {
    let mut table = Table::playing("20", 1, 4, endless_patience());
    table.run(1.0);
    table.cut_between(&[3], &[0, 1], 100.0);
    table[3].submit(Order::Number(7)).unwrap();
    table.run(0.04);
    table.crash(3);
    table.run(5.0);
    assert_eq!([0, 1, 2].map(|player| table.players[player].game.orders_of(3).len()), [0, 0, 1]);
    let awaited = table[0].stats().awaited;
    assert!(
        awaited[0].peer == PeerId(3)
            && awaited[0].dropped_in.unwrap().abs_diff(secs(5.0)) < secs(0.2),
        "{awaited:?}"
    );
    table.run(6.0);
    assert_eq!(table.agreed_drops(), [(3, DropReason::Silent)]);
    assert_eq!(table.players[0].game.orders_of(3), [Order::Number(7)]);
}

#[test]
fn a_clean_leave_stalls_nobody_and_its_last_commands_run() {
    for leavers in [&[2][..], &[0], &[0, 1], &[0, 1, 3]] {
        let mut table = Table::playing("20,3", 1, 4, config());
        table.run(4.0);
        for &leaver in leavers {
            table[leaver].submit(Order::Number(1)).unwrap();
            table[leaver].leave();
        }
        for _ in 0..1000 {
            table.run(0.002);
            assert!(
                table.present().all(|player| player.session.stats().awaited.is_empty()),
                "{leavers:?}"
            );
        }
        assert!(leavers.iter().all(|&leaver| {
            table.present().all(|player| player.game.orders_of(leaver as u8).len() == 1)
        }));
        let mut drops = table.agreed_drops();
        drops.sort_by_key(|&(seat, _)| seat);
        assert_eq!(
            drops,
            leavers.iter().map(|&leaver| (leaver as u8, DropReason::Left)).collect::<Vec<_>>()
        );
        assert_eq!(
            table.present().next().unwrap().session.lobby().unwrap().members().len(),
            4 - leavers.len()
        );
    }
}

#[test]
#[ignore = "a long match"]
fn a_kick_and_an_ejection_each_give_their_true_reason_to_all() {
    for seed in 0..20 {
        let mut table = Table::playing("wifi", seed, 5, config());
        table[0].kick(PeerId(2)).unwrap();
        table.run(1.0);
        table[1].submit(Order::Eject(SeatId(0))).unwrap();
        table.run(2.0);
        assert_eq!(table.agreed_drops(), [(2, DropReason::Kicked), (0, DropReason::Ejected)]);
        assert!(matches!(
            table.players[2].ending(),
            Some(SessionError::Removed(DropReason::Kicked))
        ));
        assert!(matches!(
            table.players[0].ending(),
            Some(SessionError::Removed(DropReason::Ejected))
        ));
        let reason = |event| {
            if let LobbyEvent::Departed { reason, .. } = event { Some(reason) } else { None }
        };
        assert_eq!(
            table.players[4].lobby_events().into_iter().filter_map(reason).collect::<Vec<_>>(),
            [DropReason::Kicked, DropReason::Ejected]
        );
    }
}

#[test]
#[ignore = "a long search"]
fn an_outage_of_about_the_timeout_never_costs_anybody_else_their_place() {
    for (seed, victim) in (0..60).zip([0, 1, 2].into_iter().cycle()) {
        let fault = format!("outage:{victim}@1+{}", 9.4 + seed as f64 * 0.02).parse().unwrap();
        let report = scenario("wifi", 3 + seed as usize % 2, 4.0)
            .seed(seed)
            .fault(fault)
            .run(Noise::default())
            .unwrap();
        assert!(report.is_success(), "seed {seed}: {report:?}");
    }
}

#[test]
#[ignore = "a long match"]
fn of_a_split_the_majority_goes_on_and_of_equal_halves_the_hosts() {
    for (players, losers) in [(5, &[0, 1][..]), (4, &[1, 2]), (3, &[0])] {
        let mut table =
            Table::playing("broadband", 1, players, config().rejoin_timeout(secs(30.0)));
        let winners: Vec<_> = (0..players).filter(|player| !losers.contains(player)).collect();
        table.cut_between(&winners, losers, 1000.0);
        table.run(45.0);
        for &loser in losers {
            assert_eq!(
                table.players[loser]
                    .find(|event| matches!(event, Event::Isolated).then_some(()))
                    .len(),
                1
            );
            let player = &table.players[loser];
            assert_eq!(matches!(player.ending(), Some(SessionError::Isolated)), losers.len() == 1);
            assert_eq!(player.has(|event| matches!(event, Event::PlayingOn)), losers.len() == 2);
            table.crash(loser);
        }
        assert_eq!(table.agreed_drops().len(), losers.len());
        assert_eq!(table.host_seen_by_all(), PeerId(winners[0] as u8));
    }
}

#[test]
fn a_split_with_no_majority_heals_with_nobody_dropped() {
    let mut table = Table::playing("broadband", 1, 3, config());
    table.cut_between(&[0], &[1, 2], 20.0);
    table.cut_between(&[1], &[2], 20.0);
    table.run(25.0);
    assert_eq!(table.agreed_drops(), []);
}

#[test]
#[ignore = "a long search"]
fn the_host_may_die_at_any_point_of_a_drop_or_of_the_start() {
    for step in 0..40 {
        let mut table = Table::playing("broadband", step, 5, config());
        table[0].kick(PeerId(4)).unwrap();
        table.cut_between(&[0], &[1 + step as usize % 3], if step % 2 == 0 { 100.0 } else { 0.0 });
        table.run(step as f64 * 0.005);
        table.crash(0);
        table.run(25.0);
        assert!(table.agreed_drops().contains(&(0, DropReason::Silent)), "step {step}");
        assert!(table.present().count() >= 3);
    }
    // The host's go reaches one guest only.
    let mut table = Table::gathered("broadband", 1, 3, endless_patience());
    table.ready_all();
    table.run_until(|table| table[0].phase() == Phase::Playing);
    table.network.disconnect(table.players[2].machine, secs(0.03));
    table.crash(0);
    table.run(15.0);
    assert_eq!(table.agreed_drops(), [(0, DropReason::Silent)]);
    assert_eq!((table.players[2].game.changes[0].0, table.present().count()), (TickNumber(1), 2));
}

#[test]
fn a_match_outlives_the_host_that_was_relaying_for_two_others() {
    let mut table = Table::gathered("broadband", 1, 4, config());
    table.network.set_link(table.players[3].machine, "time_ms,delay_ms\n0,50".parse().unwrap());
    table.cut_between(&[1], &[2], 1000.0);
    table.start();
    table.crash(0);
    table.run(12.0);
    assert_eq!(table.agreed_drops(), [(0, DropReason::Silent)]);
}

#[test]
fn the_game_can_extend_the_wait_and_give_a_dropped_seat_to_an_ai() {
    let mut table = Table::playing("broadband", 1, 4, config());
    table.crash(3);
    table.run(8.0);
    table[2].extend_wait(secs(20.0));
    table.run(19.0);
    assert_eq!(table[1].take_over(SeatId(3)), Err(SubmitError::NotVacant(SeatId(3))));
    table.run(2.0);
    (1..3).for_each(|player| table[player].take_over(SeatId(3)).unwrap());
    table.run(1.0);
    let accepted =
        (1..3).filter(|&player| table[player].submit_for(SeatId(3), Order::Number(5)).is_ok());
    assert_eq!(accepted.count(), 1);
    table.run(1.0);
    assert_eq!(table.agreed_drops(), [(3, DropReason::Silent)]);
    assert_eq!(table.players[0].game.orders_of(3), [Order::Number(5)]);
}

#[test]
fn a_lobby_outlives_its_host_and_the_heir_reopens_the_room() {
    for seed in 0..30 {
        let mut table = Table::empty("wifi", seed);
        (0..4).for_each(|_| _ = table.enter_room(None, Servers::None, 4));
        table[0].change_lobby(LobbyChange::MatchSettings(Payload::new(&"Arena").unwrap())).unwrap();
        // At first the last joiner is only half introduced.
        table.run(seed as f64 * 0.05);
        if seed % 2 == 0 {
            table.crash(0)
        } else {
            table[0].leave()
        }
        table.run(35.0);
        assert_eq!(table.host_seen_by_all(), PeerId(1), "seed {seed}");
        while table.present().count() < 4 {
            let joiner = table.enter_room(None, Servers::None, 4);
            assert!(table.players[joiner].ending().is_none(), "seed {seed}");
        }
        table.start();
        assert_eq!(table.agreed_drops(), []);
        assert!(seed < 20 || !table[2].lobby().unwrap().settings().is_empty());
    }
}

#[test]
fn after_a_change_of_host_in_play_there_is_a_rematch_under_the_same_rules() {
    let mut table = Table::hosted("broadband", 1, config().seats(3).tick_rate(20));
    (0..2).for_each(|_| _ = table.join(config()));
    table.start();
    table.crash(0);
    table.run(12.0);
    table.finish();
    table.ready_all();
    table.run(1.0);
    table[1].start().unwrap();
    table.run(2.0);
    assert_eq!(
        (table[2].phase(), table.players[2].setup.as_ref().unwrap().tick_rate()),
        (Phase::Playing, 20)
    );
    assert_eq!(table.agreed_drops(), []);
}

#[test]
fn an_outage_in_the_lobby_never_leaves_two_guests_without_a_link() {
    for seed in 0..40 {
        let mut table = Table::gathered("broadband", seed, 3, config());
        table.run(2.0);
        table.network.disconnect(table.players[1].machine, secs(9.0 + seed as f64 * 0.05));
        table.run(40.0);
        if table[0].lobby().unwrap().members().len() == 3 {
            table.start();
            assert_eq!(table.agreed_drops(), []);
        }
    }
}

#[test]
fn a_game_that_hangs_just_before_the_end_is_named_and_given_up() {
    let mut table = Table::playing("intercontinental", 1, 3, config());
    table.run(1.0);
    table[0].submit(Order::Finish).unwrap();
    table.run(0.1);
    table.players[2].awake = false;
    table.run(5.0);
    assert_eq!((table[0].phase(), table[0].stats().awaited[0].peer), (Phase::Finishing, PeerId(2)));
    table.run(60.0);
    let end = table.players[0].finishes().remove(0);
    assert_eq!((end.result, end.confirmed_by), (MatchResult::Agreed, vec![PeerId(0), PeerId(1)]));
}

#[test]
fn a_kick_while_another_player_is_silent_drops_both_and_isolates_nobody() {
    let mut table = Table::playing("broadband", 1, 3, config());
    table.crash(2);
    table.run(1.0);
    table[0].kick(PeerId(1)).unwrap();
    table.run(11.0);
    assert!(!table.players[0].has(|event| matches!(event, Event::Isolated)));
    assert_eq!(table.agreed_drops(), [(2, DropReason::Silent), (1, DropReason::Kicked)]);
}

#[test]
fn a_crash_in_the_middle_of_a_kick_does_not_leave_the_host_waiting() {
    for step in 0..12 {
        let faults = format!("kick:1@3.212 kill:2@{}", 3.212 + step as f64 * 0.05);
        let scenario = scenario("lan", 3, 6.0).seed(11045).config(config().tick_rate(5));
        let report = with_faults(scenario, &faults).run(Noise::default()).unwrap();
        assert!(report.is_success() && report.peers[0].result.is_some(), "{faults}");
    }
}

#[test]
fn a_proposal_that_an_outage_has_held_up_drops_no_bystander() {
    for (seed, players, faults) in [
        (1, 4, ["outage:0@3+9", "outage:1@11+4"]),
        (1536, 3, ["outage:0@4+8", "outage:1@12+2"]),
        (756, 4, ["outage:0@3+10", "outage:2@3+9"]),
    ] {
        let scenario = scenario("wifi", players, 6.0).seed(seed);
        let report = with_faults(scenario, &faults.join(" ")).run(Noise::default()).unwrap();
        assert!(report.is_success(), "seed {seed}: {report:?}");
    }
}

#[test]
fn a_player_who_leaves_just_before_it_hears_of_the_start_stalls_nobody() {
    let mut table = Table::gathered("100", 1, 3, config());
    table.ready_all();
    table.run_until(|table| table[0].phase() == Phase::Playing);
    table[2].leave();
    table.run(2.5);
    assert!(table[1].stats().tick > TickNumber(30));
    assert_eq!(table.agreed_drops(), [(2, DropReason::Left)]);
}

#[test]
fn a_host_whose_game_hangs_is_dropped_as_such_and_comes_back_when_it_wakes() {
    let mut table = Table::playing("broadband", 1, 3, config().hang_timeout(secs(5.0)));
    table.players[0].awake = false;
    table.run(8.0);
    assert_eq!(table[1].lobby().unwrap().host(), PeerId(1));
    table.players[0].awake = true;
    table.run_until(|table| table[0].phase() == Phase::Playing);
    table.finish();
    table.assert_agreed();
    assert!(matches!(
        table.players[1].game.changes[..],
        [
            (_, Change::Dropped { reason: DropReason::Unresponsive, .. }),
            (_, Change::Rejoined { .. })
        ]
    ));
}

#[test]
fn a_member_who_sends_nonsense_to_the_host_or_to_most_is_dropped_by_all_with_that_reason() {
    for layer in [Forgery::Packet, Forgery::InputPacket, Forgery::Message] {
        for victims in [&[0][..], &[1, 2]] {
            let mut table = Table::playing("broadband", 1, 4, config());
            for &victim in victims {
                table.network.forge(table.players[3].machine, PeerId(victim), layer, &[15]);
            }
            table.run(15.0);
            assert_eq!(table.agreed_drops(), [(3, DropReason::ProtocolViolation)], "{layer:?}");
        }
    }
}

/// Nobody else can tell that from a false charge.
#[test]
fn nonsense_to_one_guest_drops_neither_of_the_two() {
    for layer in [Forgery::Packet, Forgery::InputPacket, Forgery::Message] {
        let mut table = Table::playing("broadband", 1, 4, config());
        table.network.forge(table.players[3].machine, PeerId(2), layer, &[15]);
        table.chatter(4, 80);
        assert_eq!(table.agreed_drops(), [], "{layer:?}");
    }
}

#[test]
fn a_charge_that_only_the_next_in_line_has_does_not_keep_a_dead_host_in() {
    let mut table = Table::playing("broadband", 1, 4, endless_patience());
    table.network.forge(table.players[2].machine, PeerId(1), Forgery::Message, &[15]);
    table.run(1.0);
    table.crash(0);
    table.run(12.0);
    assert_eq!(table[3].lobby().unwrap().member(PeerId(0)), None);
    assert_eq!(table.agreed_drops()[0], (0, DropReason::Silent));
}

#[test]
fn a_hung_host_admits_it_so_that_one_guest_can_have_it_dropped() {
    let mut table = Table::playing("broadband", 1, 2, config());
    table.players[0].awake = false;
    table.run(62.0);
    assert!(matches!(
        table.players[1].game.changes[..],
        [(_, Change::Dropped { reason: DropReason::Unresponsive, .. })]
    ));
    assert!(!table.players[1].has(|event| matches!(event, Event::PlayingOn)));
}

#[test]
fn a_member_whose_clock_is_impossibly_far_ahead_is_dropped() {
    let mut table = Table::playing("broadband", 1, 3, config());
    // The first match, the tick 2^21, and a frontier 2 past that.
    table.network.forge(
        table.players[2].machine,
        PeerId(0),
        Forgery::InputPacket,
        &[1, 128, 128, 128, 1, 2],
    );
    table.run(15.0);
    assert_eq!(table.agreed_drops(), [(2, DropReason::ProtocolViolation)]);
}

#[test]
fn a_player_who_is_kicked_just_before_the_end_does_not_spoil_the_verdict() {
    for step in 0..40 {
        let kick = format!("kick:1@{}", 0.6 + step as f64 * 0.01).parse().unwrap();
        let scenario =
            scenario("intercontinental", 3, 1.0).seed(step).config(config().tick_rate(20));
        assert!(scenario.fault(kick).run(Noise::default()).unwrap().is_success(), "step {step}");
    }
}
