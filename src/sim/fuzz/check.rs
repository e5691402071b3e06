//! The engine's promises, checked from the players' logs alone.

use super::plan::Plan;
use crate::sim::report::miscounts;
use crate::sim::{Log, PeerEvent, Status};

/// A broken promise: which, and how.
pub struct Violation {
    pub promise: &'static str,
    pub detail: String,
}

type Checked = Result<(), Violation>;

fn require(holds: bool, promise: &'static str, detail: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(Violation { promise, detail: detail() }) }
}

/// `logs` are by slot.
pub fn all(logs: &[Log], plan: &Plan) -> Checked {
    for ((slot, log), (lost, doubled)) in logs.iter().enumerate().zip(miscounts(logs)) {
        require(lost + doubled == 0, "exactly once", || {
            format!("slot {slot} lost {lost} commands and ran {doubled} twice")
        })?;
        on_its_own(slot, log)?;
        for (other_slot, other) in logs.iter().enumerate().skip(slot + 1) {
            one_history(logs, plan, (slot, log), (other_slot, other))?;
        }
    }
    progress(logs, plan)
}

fn on_its_own(slot: usize, log: &Log) -> Checked {
    require(log.silent_waits == 0, "no silent wait", || {
        format!("slot {slot} stood still and was not told why")
    })?;
    require(log.confirmed.is_some() || !log.status.is_present(), "no silent wait", || {
        format!("slot {slot} never came to an end: {}", log.error.as_deref().unwrap_or_default())
    })
}

/// Two peers ran the same steps, but for what a drop has made void, and finished apart only if a
/// lone survivor has forked the match.
fn one_history(
    logs: &[Log],
    plan: &Plan,
    (a_slot, a): (usize, &Log),
    (b_slot, b): (usize, &Log),
) -> Checked {
    // A spectator may have gone from one fork to the other, and is mended only afterwards.
    if (a.spectates || b.spectates) && may_have_forked(logs, plan) {
        return Ok(());
    }
    for (ours, theirs) in a.stints().flat_map(|ours| b.stints().map(move |theirs| (ours, theirs))) {
        require(ours.parts_only_at_a_drop(theirs), "one history", || {
            format!(
                "slots {a_slot} and {b_slot} part on tick {}",
                ours.parts_from(theirs).unwrap_or_default()
            )
        })?;
    }
    if a.confirmed.is_none() || b.confirmed.is_none() {
        return Ok(());
    }

    let is_same = a.stint.parts_from(&b.stint).is_none()
        && (a.checksum == b.checksum || is_unmended(a, plan) || is_unmended(b, plan));
    require(is_same || may_have_forked(logs, plan), "one history", || {
        format!("slots {a_slot} and {b_slot} finished apart")
    })
}

/// Whether two peers have each been the last one left.
fn may_have_forked(logs: &[Log], plan: &Plan) -> bool {
    // A player on its way back is in the lobby, and has no vote yet.
    let has_dropped_all = |log: &Log| {
        !plan.has_referee
            && !log.spectates
            && log.stints().any(|stint| stint.most_vacant + 1 == plan.players)
    };
    logs.iter().filter(|log| log.was_alone || has_dropped_all(log)).count() > 1
}

/// Whether it only watched the end, and was rightly told that its state differed.
fn is_unmended(log: &Log, plan: &Plan) -> bool {
    (log.spectates || log.is_away) && log.confirmed == Some(false) && plan.plants_desync()
}

fn progress(logs: &[Log], plan: &Plan) -> Checked {
    // The verdict counts a player who got to the end on a wrong state, and went before its repair.
    let went_unrepaired = |other: &Log, log: &Log| {
        !other.status.is_present() && other.tick() == log.tick() && other.checksum != log.checksum
    };
    let has_finished = |slot: usize| {
        logs.get(slot).is_some_and(|log| {
            log.confirmed.is_some_and(|agreed| {
                agreed || logs.iter().any(|other| went_unrepaired(other, log))
            })
        })
    };
    let error = |slot: usize| logs.get(slot).unwrap_or(&logs[0]).error.clone().unwrap_or_default();
    for (slot, log) in logs.iter().enumerate() {
        let desynced = !plan.plants_desync() && log.events.iter().any(PeerEvent::is_desync)
            || log.confirmed == Some(false);
        // A spectator learns late of a state that a tie has made the right one, and is told that it differs.
        let is_excused = log.spectates && (may_have_forked(logs, plan) || plan.plants_desync())
            || is_unmended(log, plan)
            || plan.plants_desync() && logs.iter().any(|other| went_unrepaired(other, log));
        require(!desynced || is_excused, "one history", || {
            format!("slot {slot} reported a desync that was not planted, or not repaired")
        })?;
    }
    for &slot in &plan.innocent {
        require(has_finished(slot), "progress", || {
            format!("slot {slot} did not finish. {}", error(slot))
        })?;
        let wronged =
            logs[slot].stint.drops.iter().find(|(_, seat)| plan.innocent.contains(&seat.index()));
        require(wronged.is_none() && logs[slot].earlier.is_empty(), "progress", || {
            format!("slot {slot} saw an innocent player dropped: {wronged:?}")
        })?;
    }
    let Some(witness) = plan.innocent.first().map(|&slot| &logs[slot]) else { return Ok(()) };
    let lasted = witness.last.zip(witness.started).map(|(last, started)| last.at - started);
    let is_excused = |slot: usize| logs[slot].spectates && is_unmended(&logs[slot], plan);
    for slot in
        plan.due_back(lasted.unwrap_or_default()).into_iter().filter(|&slot| !is_excused(slot))
    {
        let is_back = has_finished(slot)
            && logs[slot].checksum == witness.checksum
            && (!logs[slot].is_away || logs[slot].status == Status::Spectating);
        require(is_back, "comeback", || {
            format!("slot {slot} was not back in time. {}", error(slot))
        })?;
    }
    Ok(())
}
