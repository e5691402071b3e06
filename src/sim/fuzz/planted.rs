//! Shows that the checkers can fail: with each planted bug, the harness finds a seed that breaks the promise.

use std::time::Duration;

use super::plan::Plan;
use super::{Played, judge};
use crate::planted::{Bug, plant};
use crate::sim::Noise;
use crate::sim::fault::FaultKind;

/// The search stops at the first plan that shows the bug, which is nearly always among the first hundred.
const PLANS: usize = 1000;

/// Small matches are quicker, and show as much. Only a long one in which a player goes can show the loss of a proxy.
fn suits(plan: &Plan, bug: Bug) -> bool {
    let has = |wanted: fn(&FaultKind) -> bool| plan.faults.iter().any(|fault| wanted(&fault.kind));
    match bug {
        Bug::NewProxyGetsOnlyNewCommands => {
            plan.players <= 5
                && !plan.due_back(Duration::from_secs(plan.seconds), None).is_empty()
                && has(|kind| matches!(kind, FaultKind::Kill | FaultKind::Leave))
                && has(|kind| matches!(kind, FaultKind::Slow(_) | FaultKind::Outage(_)))
        }
        _ => plan.players <= 4,
    }
}

#[track_caller]
fn assert_caught(bug: Bug, promises: &[&str]) {
    let breaks_a_promise = |plan: &Plan| {
        plant(Some(bug));
        judge(plan, &Noise::default()).is_err_and(|found| promises.contains(&found.promise))
    };
    let mut plans =
        (0..).map(|seed| Plan::new(seed, true)).filter(|plan| suits(plan, bug)).take(PLANS);
    let plan = plans.find(breaks_a_promise).unwrap_or_else(|| panic!("{bug:?} was not caught"));
    println!("{bug:?} is caught by {plan}");
    plant(None);
    assert!(matches!(judge(&plan, &Noise::default()), Ok(Played::Yes)), "it fails without the bug");
}

macro_rules! caught {
    ($($test:ident: $bug:ident breaks $($promise:literal)or+;)*) => {$(
        #[test]
        #[ignore = "a long search"]
        fn $test() {
            assert_caught(Bug::$bug, &[$($promise),+]);
        }
    )*};
}

caught! {
    a_tick_that_runs_early: TickRunsEarly breaks "one history";
    commands_in_another_order: OwnCommandsFirst breaks "one history";
    a_command_lost_in_a_stall: CommandLostInAStall breaks "exactly once";
    a_wait_with_no_event: SilentWait breaks "no silent wait";
    a_cut_that_differs_between_survivors: CutAtOwnFrontier breaks "one history";
    two_halves_with_a_quorum_each: AnyHalfIsAQuorum breaks "one result";
    a_fork_that_keeps_the_quorum: ForkKeepsTheQuorum breaks "one result";
    a_wrong_first_unrun_command: WrongFirstUnrun breaks "exactly once";
    a_peer_that_never_looks_for_the_others: IsolatedPeerStaysAway breaks "comeback";
    a_rerun_with_no_commands: RerunLosesCommands breaks "progress" or "one result";
    a_minority_that_wins_the_vote: MinorityWins breaks "no silent divergence";
    a_tie_that_is_left: TieIsLeft breaks "one result";
    checksums_that_are_never_compared: DigestsAreIgnored breaks "no silent divergence" or "progress";
    a_spectator_that_trusts_its_own_state: SpectatorTrustsItsState breaks "one result";
    a_new_proxy_that_is_not_sent_the_old_commands: NewProxyGetsOnlyNewCommands breaks "exactly once";
    a_command_that_runs_from_two_proxies: ProxiedNumbersAreIgnored breaks "exactly once";
    void_ticks_that_are_not_taken_back: VoidTicksStand breaks "one history";
    a_save_of_another_tick: SaveOfAnotherTick breaks "no lost match";
}
