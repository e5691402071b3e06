//! A player who was cut off, or whose process died, comes back.

use quickmarch::sim::{EventKind, Noise, PeerReport, Profile, Report};
use quickmarch::{
    Change, CommandId, Diagnosis, DropReason, Event, JoinError, PaceRequest, PeerId, Phase, SeatId,
    SessionError, SubmitError, Ticket, TicketError,
};

use crate::profiles::{scenario, with_faults};
use crate::results::{assert_all_agreed, play};
use crate::table::{Order, Table, config, secs};

fn back_at(peer: &PeerReport) -> Option<f64> {
    peer.events
        .iter()
        .rfind(|event| matches!(event.kind, EventKind::Rejoined { .. }))
        .map(|event| event.at_s)
}

impl Table {
    /// Restarts a player that has crashed, and returns the new one once it plays or has failed.
    fn restart(&mut self, player: usize) -> usize {
        let new = self.rejoin(&self.players[player].ticket(), config());
        self.run_until(|table| matches!(table[new].phase(), Phase::Playing | Phase::Ended));
        self.run(0.1);
        new
    }
}

#[test]
#[ignore = "a long search"]
fn a_short_outage_drops_nobody_and_after_a_long_one_the_player_is_back_within_five_seconds() {
    let net = Profile::default().with_uplink(10_000_000);
    for (players, slot) in [(2, 0), (2, 1), (4, 0), (4, 2)] {
        let play = |lasts| {
            let scenario = scenario("broadband", players, 36.0)
                .net(net)
                .config(config().tick_rate(20).checksum_every(10));
            with_faults(scenario, &format!("outage:{slot}@1+{lasts}"))
                .run(Noise::default().with_state_bytes(1_000_000))
                .unwrap()
        };
        let (short, long) = (play(5), play(30));
        let mut events = short.peers.iter().flat_map(|peer| &peer.events);
        assert!(
            short.is_success()
                && !events
                    .any(|it| matches!(it.kind, EventKind::Dropped { .. } | EventKind::Isolated))
        );
        assert!(
            long.is_success()
                && long.peers.iter().all(|peer| back_at(peer).is_some_and(|at| at < 36.0)),
            "{long:?}"
        );
    }
}

#[test]
#[ignore = "a long match"]
fn a_player_is_back_within_three_seconds_of_an_outage_of_any_length() {
    for lasts in (21..=30).map(|halves| f64::from(halves) / 2.0).chain([18.0, 25.0, 45.0, 150.0]) {
        let scenario = scenario("broadband", 3, 20.0 + lasts).config(config().tick_rate(10));
        let report = play(scenario, &format!("outage:1@2+{lasts}"));
        let took = back_at(&report.peers[1]).map(|at| at - 2.0 - lasts);
        assert!(report.is_success() && took.is_some_and(|it| it < 3.0), "{lasts} s: {took:?}");
    }
}

#[test]
#[ignore = "a long match"]
fn a_state_of_four_megabytes_arrives_within_five_seconds_when_woken_once_a_frame() {
    let scenario = scenario("broadband", 3, 12.0).config(config().tick_rate(10)).fps(64);
    let noise = Noise::default().with_state_bytes(4_000_000);
    let report = with_faults(scenario, "restart:1@1+2").run(noise).unwrap();
    assert!(report.is_success() && back_at(&report.peers[1]).is_some_and(|at| at < 3.0 + 5.0));
}

#[test]
fn the_match_slows_for_a_slow_machine_that_is_catching_up() {
    let scenario = scenario("broadband", 3, 30.0).config(config().tick_rate(20));
    let report = play(scenario, "slow:2@1=60 outage:2@3+12");
    assert!(back_at(&report.peers[2]).is_some_and(|at| at < 25.0), "{:?}", report.peers);
    assert_all_agreed(&report);
}

#[test]
#[ignore = "a long search"]
fn neither_a_slow_feed_nor_a_second_introduction_keeps_a_player_out_on_an_awful_network() {
    for seed in [2930, 3957, 5073, 5582, 8258] {
        let found = quickmarch::sim::fuzz(seed..seed + 1, &Noise::default());
        assert!(found.failures.is_empty(), "{:?}", found.failures);
    }
}

#[test]
#[ignore = "a long search"]
fn neither_a_session_that_has_ended_nor_a_restarted_ballot_keeps_a_player_out() {
    for seed in [10_654, 11_588, 14_763, 15_886] {
        let found = quickmarch::sim::fuzz(seed..seed + 1, &Noise::default());
        assert!(found.failures.is_empty(), "{:?}", found.failures);
    }
}

#[test]
#[ignore = "a long match"]
fn any_slot_restarts_with_only_its_ticket_before_or_after_it_is_missed_also_behind_nats() {
    for seed in 0..18 {
        let (players, pause) = (2 + seed as usize % 3, [0.0, 12.0][seed as usize % 2]);
        let mut scenario =
            scenario("wifi", players, 8.0 + pause).seed(seed).config(config().tick_rate(20));
        for slot in (0..players).filter(|_| seed >= 12) {
            scenario = scenario.nat(slot, "port-restricted".parse().unwrap());
        }
        let report =
            with_faults(scenario, &format!("restart:{}@1+{pause}", seed as usize / 3 % players))
                .run(Noise::default())
                .unwrap();
        assert!(
            report.is_success() && report.peers.iter().all(|peer| back_at(peer).is_some()),
            "seed {seed}: {report:?}"
        );
    }
}

#[test]
fn a_player_is_told_which_commands_ran_and_gets_its_seat_back_from_an_ai() {
    let mut table = Table::playing("broadband", 1, 3, config());
    (0..2).for_each(|n| _ = table[2].submit(Order::Number(n)).unwrap());
    table.run(1.0);
    table.network.disconnect(table.players[2].machine, secs(15.0));
    table[2].submit(Order::Number(2)).unwrap();
    table.run(12.0);
    table[0].take_over(SeatId(2)).unwrap();
    table.run_until(|table| table[2].phase() == Phase::Rejoining);
    assert_eq!(table[2].submit(Order::Number(3)), Err(SubmitError::NotPlaying));
    table.run(3.0);
    let told = table.players[2].find(|event| {
        if let Event::Rejoined { first_unrun, .. } = event { Some(*first_unrun) } else { None }
    });
    assert_eq!(
        (&told[..], table[2].submit(Order::Number(4)).unwrap().id),
        (&[CommandId(2)][..], CommandId(2))
    );
    assert!(table.players[2].has(
        |event| matches!(event, Event::Snapshot { received, total, .. } if received == total)
    ));
    assert_eq!(
        table[0].submit_for(SeatId(2), Order::Number(5)),
        Err(SubmitError::NotOurSeat(SeatId(2)))
    );
    table.run(1.0);
    assert_eq!(table.agreed_drops(), [(2, DropReason::Silent)]);
    assert_eq!(table.players[1].game.orders_of(2), [0, 1, 4].map(Order::Number));
}

#[test]
fn nobody_waits_while_a_player_comes_back_over_a_thin_line_on_a_slow_machine() {
    let net = Profile::default().with_uplink(1_000_000);
    let scenario = scenario("broadband", 3, 40.0).net(net).config(config().checksum_every(30));
    let report = with_faults(scenario, "slow:1@0=10 restart:1@1+1")
        .run(Noise::default().with_state_bytes(500_000))
        .unwrap();
    let (there, here) = (back_at(&report.peers[0]).unwrap(), back_at(&report.peers[1]).unwrap());
    assert!(report.is_success() && here - there < 1.0, "{report:?}");
}

#[test]
#[ignore = "a long search"]
fn the_host_may_die_at_any_point_of_a_comeback() {
    for step in 0..40 {
        let faults = format!("restart:3@1+1 kill:0@{}", 2.0 + step as f64 * 0.04);
        let scenario = scenario("broadband", 5, 14.0)
            .seed(step)
            .config(config().tick_rate(20).silence_timeout(secs(3.0)).checksum_every(20));
        let report =
            with_faults(scenario, &faults).run(Noise::default().with_state_bytes(50_000)).unwrap();
        assert!(
            report.is_success() && back_at(&report.peers[3]).is_some(),
            "step {step}: {report:?}"
        );
    }
}

#[test]
#[ignore = "a long match"]
fn two_come_back_at_once_while_large_commands_are_under_way() {
    for seed in 0..20 {
        let at = 2.1 + seed as f64 * 0.05;
        let faults = format!("restart:3@1+1 restart:4@1+1 burst:1@{at}=3x5000 burst:2@{at}=200x16");
        let report = with_faults(
            scenario("wifi", 5, 12.0).seed(seed).config(config().tick_rate(20)),
            &faults,
        )
        .run(Noise::default())
        .unwrap();
        assert!(
            report.is_success() && report.peers[3..].iter().all(|peer| back_at(peer).is_some()),
            "seed {seed}: {report:?}"
        );
    }
}

#[test]
fn a_drop_and_a_comeback_both_work_in_a_pause() {
    let mut table = Table::playing("broadband", 1, 3, config());
    table[2].request(PaceRequest::Pause).unwrap();
    table.run(1.0);
    let tick = table[0].stats().tick;
    table.crash(1);
    table.run(12.0);
    let back = table.restart(1);
    assert_eq!(
        (table[back].stats().tick, table[back].stats().pace.paused_by),
        (tick, Some(PeerId(2)))
    );
    table[back].request(PaceRequest::Resume).unwrap();
    table.run(2.0);
    assert_eq!(table.agreed_drops(), [(1, DropReason::Silent)]);
    let changes = &table.players[0].game.changes;
    assert!(changes.len() == 4 && changes.iter().all(|&(on, _)| on == tick + 1), "{changes:?}");
    assert!(matches!(changes[2].1, Change::Rejoined { seat: SeatId(1), .. }));
}

#[test]
fn a_ticket_is_refused_with_the_reason_after_a_kick_an_ejection_or_the_end() {
    let mut table = Table::playing("broadband", 1, 7, config());
    table[0].kick(PeerId(1)).unwrap();
    (2..5).for_each(|player| table[player].leave());
    table.run(1.0);
    table[0].kick(PeerId(2)).unwrap();
    table[0].submit(Order::Eject(SeatId(3))).unwrap();
    table.run(1.0);
    // The heir knows it too.
    table[0].leave();
    table.run(1.0);
    let refusal = |player, table: &mut Table| {
        let new = table.restart(player);
        let Some(SessionError::Join(refusal)) = table.players[new].ending() else {
            panic!("{player} got in")
        };
        refusal
    };
    for (player, reason) in
        [(1, DropReason::Kicked), (2, DropReason::Kicked), (3, DropReason::Ejected)]
    {
        let refusal = refusal(player, &mut table);
        assert!(matches!(refusal, JoinError::Barred { reason: given, .. } if given == reason));
    }
    table.finish();
    assert_eq!(refusal(4, &mut table), JoinError::MatchOver);
    (5..7).for_each(|player| table.crash(player));
    assert_eq!(refusal(4, &mut table), JoinError::Deserted);
}

#[test]
fn a_ticket_with_another_key_gets_no_seat() {
    let mut table = Table::playing("broadband", 1, 3, config());
    table[2].leave();
    let mut bytes = table.players[2].ticket().to_bytes();
    bytes[20] ^= 0x10;
    let hash = twox_hash::XxHash3_64::oneshot(&bytes[14..]);
    bytes[6..14].copy_from_slice(&hash.to_le_bytes());
    let thief = table.rejoin(&Ticket::from_bytes(&bytes).unwrap(), config());
    table.run(3.0);
    assert!(matches!(table.players[thief].ending(), Some(SessionError::Join(JoinError::Started))));
}

#[test]
fn an_heir_that_came_back_without_the_password_lets_no_stranger_in() {
    let mut table = Table::playing("broadband", 1, 2, config().password("sesame").spectators(1));
    table.crash(1);
    let heir = table.restart(1);
    table[0].leave();
    table.run(1.0);
    let machine = table.network.add_machine();
    let session =
        table.network.join(machine, table.players[heir].machine, config().spectate(true)).unwrap();
    let stranger = table.seat(machine, session);
    table.run(1.0);
    assert!(matches!(
        table.players[stranger].ending(),
        Some(SessionError::Join(JoinError::Password))
    ));
}

#[test]
#[ignore = "a long match"]
fn a_host_that_desyncs_around_a_rejoin_does_not_pass_its_state_on() {
    let right = |report: &Report| report.peers[2].checksum;
    let play = |faults: &str| {
        with_faults(scenario("broadband", 4, 8.0), faults).run(Noise::default()).unwrap()
    };
    for tenths in 30..55 {
        let report = play(&format!("restart:1@3+1 desync:0@{}", f64::from(tenths) / 10.0));
        assert!(report.is_success() && back_at(&report.peers[2]).is_some(), "{tenths}: {report:?}");
        assert!(report.peers.iter().all(|peer| peer.checksum == right(&report)));
        let was_outvoted = |diagnosis: &Diagnosis| diagnosis.minority.contains(&PeerId(2));
        assert!(!report.peers[2].diagnoses.iter().any(was_outvoted), "{tenths}");
    }
}

#[test]
fn a_ticket_of_each_version_opens_and_any_damage_to_it_is_named() {
    for stored in [
        &include_bytes!("../fixtures/v1.ticket")[..],
        include_bytes!("../fixtures/v2.ticket"),
        include_bytes!("../fixtures/v3.ticket"),
    ] {
        assert_eq!(Ticket::from_bytes(stored).unwrap().to_bytes(), stored);
        for end in 4..stored.len() {
            assert_eq!(Ticket::from_bytes(&stored[..end]), Err(TicketError::Damaged));
        }
    }
    assert_eq!(Ticket::from_bytes(b"QMTK\x04\x00"), Err(TicketError::Newer(4)));
    assert_eq!(Ticket::from_bytes(b"<html>"), Err(TicketError::Foreign));
}

#[test]
fn a_command_whose_beat_comes_after_the_handover_does_not_run_a_second_time() {
    for seed in 0..30 {
        let bursts: String =
            (0..100).map(|step| format!(" burst:0@{}e-3=1x8", 1200 + step * 40)).collect();
        let faults = format!("restart:1@1+0.1 loss:0@1+9=50{bursts}");
        let report =
            with_faults(scenario("5,5", 2, 6.0).seed(seed).config(config().tick_rate(20)), &faults)
                .run(Noise::default())
                .unwrap();
        assert!(report.is_success(), "seed {seed}: {report:?}");
    }
}

#[test]
#[ignore = "a long match"]
fn an_application_that_was_given_up_does_not_put_its_sender_out_again() {
    for seed in 0..60 {
        let outage = format!("outage:2@1+{}", 10.0 + seed as f64 * 0.015);
        let report = with_faults(
            scenario("60,55,10", 3, 14.0).seed(seed).config(config().tick_rate(10)),
            &outage,
        )
        .run(Noise::default())
        .unwrap();
        assert!(
            report.is_success() && report.peers[2].tick == report.peers[0].tick,
            "seed {seed}: {report:?}"
        );
    }
}

#[test]
fn a_far_guests_lobby_shows_a_player_who_has_come_back() {
    let mut table = Table::playing("400", 1, 3, config().tick_rate(10));
    table.run(1.0);
    table.crash(2);
    let back = table.rejoin(&table.players[2].ticket(), config());
    table.run_until(|table| table[back].phase() == Phase::Playing);
    table.run(2.0);
    assert_eq!(table[1].lobby().unwrap().members().len(), 3);
}
