use super::*;
use crate::game::Checksum;

const RULES: TallyRules = TallyRules {
    referee: None,
    host: PeerId(0),
    trusts_host: false,
    is_enforced: true,
    reruns_ties: false,
};

/// Two verifiers at 60 ticks a second. `alter` changes what the second finds.
fn run(check_every: u32, last: u32, alter: impl Fn(&mut Check)) -> ([Verifier; 2], Vec<Desync>) {
    let mut ends =
        [0, 1].map(|own| Verifier::new(PeerId(own), PeerSet::only(PeerId(1 - own)), TickNumber(0)));
    let mut desyncs = Vec::new();
    for tick in (0..=last).map(TickNumber) {
        let now = Moment::default() + Duration::from_secs(tick.0.into()) / 60;
        for side in 0..2 {
            let state = Checksum(tick.0.into());
            let mut check = Check { tick, state, commands: 7, last: tick.0 == last };
            if side == 1 {
                alter(&mut check);
            }
            let end = &mut ends[side];
            if end.is_past_anothers_end(false) {
                end.stop();
            } else if !end.stopped {
                end.record(now, tick, (tick.0 % check_every == 0 || check.last).then_some(check));
            }
            end.poll(now, true);
            deliver(&mut ends, &mut desyncs);
        }
    }
    ends.iter_mut().for_each(|end| end.poll(Moment::default(), true));
    deliver(&mut ends, &mut desyncs);
    (ends, desyncs)
}

fn deliver(ends: &mut [Verifier; 2], desyncs: &mut Vec<Desync>) {
    while let Some((side, output)) = (0..2).find_map(|side| Some((side, ends[side].poll_output()?)))
    {
        match output {
            Output::Send(_, message) => ends[1 - side].on_message(PeerId(side as u8), message),
            Output::Desync(desync) => {
                desyncs.push(desync);
                assert_eq!(
                    ends[side].count(RULES, false).unwrap()[0].authority,
                    Authority::Undecided
                );
            }
            Output::Repaired { .. } => unreachable!("nobody rewrites"),
        }
    }
}

fn summary(desyncs: &[Desync]) -> Vec<(u32, DesyncCause)> {
    desyncs.iter().map(|desync| (desync.tick.0, desync.cause)).collect()
}

#[test]
fn equal_games_agree_and_keep_little_history() {
    let (ends, desyncs) = run(1, 1000, |_| {});
    assert_eq!(desyncs, []);
    assert!(
        ends.iter().all(|end| end.all_confirmed() && end.all_agree() && end.history.len() == 1)
    );
}

#[test]
fn both_sides_name_the_first_tick_even_if_the_states_meet_again() {
    for bad in [0, 1, 29, 30, 31, 100] {
        let (ends, desyncs) = run(1, 100, |check| check.state.0 += u64::from(check.tick.0 == bad));
        assert_eq!(summary(&desyncs), [(bad, DesyncCause::State); 2]);
        assert!(ends.iter().all(|end| end.all_confirmed() && !end.all_agree()));
    }
}

#[test]
fn different_commands_are_told_from_a_different_simulation() {
    let (_, desyncs) = run(1, 100, |check| check.commands += u64::from(check.tick.0 >= 40));
    assert_eq!(summary(&desyncs), [(40, DesyncCause::Commands); 2]);
}

#[test]
fn the_last_checks_of_a_leaver_that_has_run_past_its_cut_are_no_desync() {
    for (is_cut, expected) in [(false, 1), (true, 0)] {
        let mut ends = [0, 1]
            .map(|own| Verifier::new(PeerId(own), PeerSet::only(PeerId(1 - own)), TickNumber(0)));
        if is_cut {
            ends[0].on_cuts(1, PeerSet::only(PeerId(1)));
        }
        for (commands, end) in (0..).zip(&mut ends) {
            let check = Check { commands, ..Check::default() };
            end.record(Moment::default(), check.tick, Some(check));
        }
        let [mut staying, mut leaving] = ends;
        leaving.send_last_checks();
        while let Some(Output::Send(_, message)) = leaving.poll_output() {
            staying.on_message(PeerId(1), message);
        }
        let outputs = std::iter::from_fn(|| staying.poll_output());
        assert_eq!(outputs.filter(|output| matches!(output, Output::Desync(_))).count(), expected);
    }
}

#[test]
fn with_sparse_checks_the_first_checked_tick_is_named() {
    let (_, desyncs) = run(7, 100, |check| check.state.0 += u64::from(check.tick.0 >= 40));
    assert_eq!(summary(&desyncs), [(42, DesyncCause::State); 2]);
}

#[test]
fn a_game_that_finishes_on_one_peer_only_is_a_desync_and_ends_on_both() {
    for check_every in [1, 7] {
        let (ends, desyncs) = run(check_every, 100, |check| check.last = check.tick.0 == 45);
        assert_eq!(summary(&desyncs), [(45, DesyncCause::State); 2]);
        assert!(ends.iter().all(|end| end.all_confirmed() && !end.all_agree()));
    }
}

/// Each letter is what the peer in that place has, and a capital has inherited it. Returns
/// the losing sides, the winning one, and why.
fn count(states: &str, rules: TallyRules) -> (Vec<Vec<u8>>, Vec<u8>, Authority) {
    let check = |state: u8| {
        Some(Check { state: Checksum(state.to_ascii_lowercase().into()), ..Check::default() })
    };
    let vote = |(state, peer): (u8, u8)| Vote {
        peer: PeerId(peer),
        value: VoteValue { check: check(state), older_chain: None },
        counts: state.is_ascii_lowercase(),
    };
    let mut votes: Vec<_> = states.bytes().zip(0..).map(vote).collect();
    let splits = tally(TickNumber(1), &votes, rules);
    votes.reverse();
    assert_eq!(splits, tally(TickNumber(1), &votes, rules));
    let ids = |side: PeerSet| side.iter().map(|peer| peer.0).collect();
    (
        splits.iter().map(|split| ids(split.minority)).collect(),
        ids(splits[0].majority),
        splits[0].authority,
    )
}

#[test]
fn the_referee_is_right_and_else_the_largest_side_and_else_a_trusted_host() {
    let trusting = TallyRules { trusts_host: true, host: PeerId(1), ..RULES };
    let refereed = TallyRules { referee: Some(PeerId(2)), ..trusting };
    assert_eq!(count("aab", refereed), (vec![vec![0, 1]], vec![2], Authority::Referee));
    assert_eq!(count("aba", trusting), (vec![vec![1]], vec![0, 2], Authority::Majority));
    assert_eq!(count("abcc", trusting), (vec![vec![0], vec![1]], vec![2, 3], Authority::Majority));
    assert_eq!(count("abba", trusting), (vec![vec![0, 3]], vec![1, 2], Authority::Host));
    assert_eq!(count("aAb", RULES), (vec![vec![2]], vec![0, 1], Authority::Undecided));
    assert_eq!(count("abba", RULES), (vec![vec![1, 2]], vec![0, 3], Authority::Undecided));
}
