//! No silent divergence: every state that a peer is left with is the one that its history leads to.

use super::{Checked, Peer, require};
use crate::game::{Checksum, RawTick, Simulation, Tick, TickMode};
use crate::ids::TickNumber;
use crate::lobby::MatchSetup;
use crate::sim::fuzz::plan::Plan;
use crate::sim::history::History;
use crate::sim::{Log, Workload};
use crate::verify::MatchResult;

const PROMISE: &str = "no silent divergence";

pub fn check(peers: &[Peer], logs: &[Log], plan: &Plan, workload: &impl Workload) -> Checked {
    let first_altered = peers.iter().filter_map(|peer| peer.log.altered_on).min();
    let imposed_from = peers.iter().filter_map(|peer| may_impose_from(peer, plan)).min();
    let must_be_right = |tick| imposed_from.is_none_or(|from| tick < from);
    for peer @ Peer { slot, log, .. } in peers {
        for alarm in log.events.iter().filter(|event| event.is_desync()) {
            require(first_altered.is_some_and(|tick| tick <= alarm.tick), PROMISE, || {
                format!(
                    "slot {slot} reported a desync on tick {}, before any was planted",
                    alarm.tick
                )
            })?;
        }
        let Some(setup) = &log.setup else { continue };
        let right_state =
            |history: &History, tick| replay(history, tick, log, setup, workload.clone());
        // With nothing altered, a finisher's state is right as it stands.
        if let Some(end) = log.finished.as_ref().filter(|end| end.result != MatchResult::Void)
            && first_altered.is_some()
            && must_be_right(end.tick)
        {
            require(right_state(peer.history(), end.tick) == Some(end.checksum), PROMISE, || {
                format!("slot {slot} finished in a state that its commands do not lead to")
            })?;
        }
        for (index, (segment, save)) in log.saves.iter().enumerate() {
            let at_the_time = log.steps_of_saves.get(&index).map(|steps| History::of(steps, logs));
            let history = at_the_time.as_ref().unwrap_or(&peer.histories[*segment]);
            let mut game = workload.clone().build(setup);
            let loaded = game.restore(&save.snapshot()).and_then(|()| Checksum::of(&game)).ok();
            // With nobody to compare it with, an isolated peer saves the state that it has.
            let is_unchecked =
                log.was_isolated && log.altered_on.is_some_and(|tick| tick <= save.tick());
            let is_right = || loaded == right_state(history, save.tick());
            let is_excused = is_unchecked || !must_be_right(save.tick());
            require(loaded.is_some() && (is_excused || is_right()), "no lost match", || {
                format!(
                    "slot {slot} was handed a save that is not the state of tick {}",
                    save.tick()
                )
            })?;
        }
    }
    Ok(())
}

/// The tick from which an altered state of this peer's may lawfully be the match's: it is the referee or a
/// trusted host, or nobody was left to compare it with.
fn may_impose_from(peer: &Peer, plan: &Plan) -> Option<TickNumber> {
    let (log, setup) = (peer.log, peer.log.setup.as_ref()?);
    let tick = log.altered_on.filter(|_| !log.spectates)?;

    let was_alone = log.was_alone
        || peer.histories.iter().any(|history| history.has_lone_player_since(tick - 1, setup));
    (peer.is_authority(plan) || was_alone).then_some(tick)
}

/// The checksum that a game which nothing has altered has after `tick` of this history.
fn replay(
    history: &History,
    tick: TickNumber,
    log: &Log,
    setup: &MatchSetup,
    mut workload: impl Workload,
) -> Option<Checksum> {
    let mut game = workload.build(setup);
    if let Some(save) = &log.resumed {
        game.restore(&save.snapshot()).ok()?;
    }
    let mut step = Tick::new(tick, []);
    for number in (setup.first_tick().0 + 1..=tick.0).map(TickNumber) {
        let empty = RawTick { number, ..RawTick::default() };
        step.fill(history.input_on(number).unwrap_or(&empty), TickMode::Replayed, drop);
        game.try_step(&step).ok()?;
    }
    Checksum::of(&game).ok().filter(|_| history.is_whole(setup) && history.last() >= tick)
}
