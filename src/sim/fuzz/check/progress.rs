//! Every wait is explained and ends, those who can finish do, and those who can come back are back.

use std::time::Duration;

use super::{Checked, Peer, require};
use crate::sim::fuzz::plan::Plan;
use crate::sim::{Log, Status};
use crate::verify::MatchResult;

/// Once all faults are over, the end of the match is no excuse for a command that has waited for this long.
const LONGEST_COMMAND: Duration = Duration::from_secs(10);

pub fn check(peers: &[Peer], plan: &Plan) -> Checked {
    peers.iter().try_for_each(no_silent_wait)?;
    plan.innocent.iter().try_for_each(|&slot| majority_finishes(&peers[slot], peers, plan))?;
    no_lost_match(peers, plan)?;
    comeback(peers, plan)
}

fn error(log: &Log) -> &str {
    log.error.as_deref().unwrap_or_default()
}

fn no_silent_wait(Peer { slot, log, .. }: &Peer) -> Checked {
    const PROMISE: &str = "no silent wait";
    require(log.silent_waits == 0, PROMISE, || {
        format!("slot {slot} stood still and was not told why")
    })?;
    require(log.finished.is_some() || !log.status.is_present(), PROMISE, || {
        format!("slot {slot} never came to an end: {}", error(log))
    })?;
    require(!log.awaits_save || log.status == Status::Dead, PROMISE, || {
        format!("slot {slot} asked for a save, and heard no more of it")
    })
}

/// A majority that has suffered only passing trouble finishes agreed, and none of it is dropped.
fn majority_finishes(peer @ Peer { slot, log, .. }: &Peer, peers: &[Peer], plan: &Plan) -> Checked {
    const PROMISE: &str = "progress";
    let result = log.finished.as_ref().map(|end| end.result);
    require(result == Some(MatchResult::Agreed), PROMISE, || {
        format!("slot {slot} ended {result:?}. {}", error(log))
    })?;
    let is_innocent = |id| plan.innocent.iter().any(|&slot| peers[slot].log.own_id() == Some(id));
    let drops = log.setup.iter().flat_map(|setup| peer.history().drops(setup));
    let wronged: Vec<_> = drops.filter(|&(_, id)| is_innocent(id)).collect();
    // One that trailed past the end in another state than the match's is sent the last state, and has not been dropped for that.
    let differs = |other: &Peer| {
        other.log.altered_on.is_some() && (other.slot == *slot || other.is_authority(plan))
    };
    let took_the_last_state = peers.iter().any(differs)
        && log.earlier.len() == 1
        && log.earlier[0].last() == log.tick()
        && !log.was_put_out;
    require(wronged.is_empty() && (log.earlier.is_empty() || took_the_last_state), PROMISE, || {
        format!("slot {slot} was dropped, or saw an innocent player dropped: {wronged:?}")
    })
}

/// If nobody is gone for good and one player has held the state throughout, the match is played out.
fn no_lost_match(peers: &[Peer], plan: &Plan) -> Checked {
    let mut players = peers.iter().filter(|peer| !peer.log.spectates);
    let has_held_the_state = |peer: &Peer| {
        peer.log.earlier.is_empty() && !peer.log.was_put_out && peer.log.status != Status::Dead
    };
    // A star stops for good with its referee, and then each player who held the state is handed a save.
    for peer in players.clone().filter(|peer| {
        plan.is_star && peer.log.status == Status::Isolated && peer.log.end().is_none()
    }) {
        require(!has_held_the_state(peer) || !peer.log.saves.is_empty(), "no lost match", || {
            format!("slot {} lost its referee, and was offered no save", peer.slot)
        })?;
    }
    let must_finish =
        players.clone().all(|peer| !plan.is_gone(peer.slot)) && players.any(has_held_the_state);
    require(
        !must_finish || peers.iter().any(|peer| peer.log.finished.is_some()),
        "no lost match",
        || "nobody finished, though all were there and one had the state".into(),
    )
}

/// A referee or a trusted host is right by the game's choice, even with rules that nobody else has.
fn imposes_other_rules(peer: &Peer, plan: &Plan) -> bool {
    peer.log.diverges_from.is_some() && peer.is_authority(plan)
}

/// If the match goes on for long enough after the network has healed, all who can be back are.
fn comeback(peers: &[Peer], plan: &Plan) -> Checked {
    const PROMISE: &str = "comeback";
    let Some(start) = peers.iter().filter_map(|peer| peer.log.started).min() else { return Ok(()) };
    let finishers = peers.iter().filter(|peer| peer.log.finished.is_some());
    let Some(first) = finishers.clone().min_by_key(|peer| peer.log.last.map(|last| last.at)) else {
        return Ok(());
    };
    let (Some(end), Some(last)) = (first.log.end(), first.log.last) else { return Ok(()) };
    let survivors =
        finishers.filter(|peer| peer.log.was_isolated && peer.log.end().as_ref() == Some(&end));
    let played_on = survivors.filter_map(|peer| peer.log.played_on_at).min();
    let due = plan.due_back(last.at - start, played_on.map(|at| at - start));
    for Peer { slot, log, .. } in due.iter().map(|&slot| &peers[slot]) {
        let is_back = log.finished.is_some()
            && log.end().as_ref() == Some(&end)
            && (!log.is_away || log.spectates);
        let is_overruled =
            log.was_dropped_as_desynced && peers.iter().any(|peer| imposes_other_rules(peer, plan));
        require(is_back || is_overruled || end.result == MatchResult::Void, PROMISE, || {
            format!("slot {slot} was not back in time. {}", error(log))
        })?;
        let waited = log.too_late_since.map(|since| last.at.saturating_sub(since));
        require(
            waited < Some(LONGEST_COMMAND) || end.result == MatchResult::Void,
            "exactly once",
            || format!("slot {slot} had a command that never ran, from {waited:?} before the end"),
        )?;
    }
    let is_everybody = peers.iter().all(|peer| peer.log.spectates || due.contains(&peer.slot));
    require(!is_everybody || end.result != MatchResult::Unconfirmed, PROMISE, || {
        "every player was back, and the match ended unconfirmed".into()
    })
}
