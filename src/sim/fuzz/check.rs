//! The engine's promises, checked from the players' logs alone.

use crate::ids::{SeatId, TickNumber};
use crate::sim::{EventKind, Log, Status};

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
pub fn all(logs: &[Log], innocent: &[usize]) -> Checked {
    for (slot, log) in logs.iter().enumerate() {
        on_its_own(slot, log)?;
        for (other_slot, other) in logs.iter().enumerate().skip(slot + 1) {
            one_history(logs, (slot, log), (other_slot, other))?;
        }
    }
    for &slot in innocent {
        let log = logs.get(slot).filter(|log| log.confirmed == Some(true));
        let error = || {
            logs.iter()
                .find_map(|log| log.error.clone().filter(|_| !log.touched))
                .unwrap_or_default()
        };
        require(log.is_some(), "progress", || {
            format!("slot {slot} did not finish agreed. {}", error())
        })?;
        let wronged =
            log.into_iter().flat_map(drops).find(|(seat, _)| innocent.contains(&seat.index()));
        require(wronged.is_none(), "progress", || {
            format!("slot {slot} saw an innocent player dropped: {wronged:?}")
        })?;
    }
    Ok(())
}

fn on_its_own(slot: usize, log: &Log) -> Checked {
    require(log.lost + log.duplicated == 0, "exactly once", || {
        format!("slot {slot} lost {} commands and ran {} twice", log.lost, log.duplicated)
    })?;
    require(log.silent_waits == 0, "no silent wait", || {
        format!("slot {slot} stood still and was not told why")
    })?;
    let has_ended = log.confirmed.is_some() || log.status != Status::Playing;
    require(has_ended, "no silent wait", || {
        format!("slot {slot} never came to an end: {}", log.error.as_deref().unwrap_or_default())
    })?;
    let desynced = log.events.iter().any(|event| matches!(event.kind, EventKind::Desync { .. }));
    require(!desynced, "one history", || format!("slot {slot} reported a desync"))
}

fn drops(log: &Log) -> impl Iterator<Item = (SeatId, TickNumber)> {
    log.events.iter().filter_map(|event| match event.kind {
        EventKind::Dropped { slot, .. } => Some((slot, event.tick)),
        _ => None,
    })
}

/// Two peers ran the same steps, unless one of them was dropped from the other's match.
fn one_history(logs: &[Log], (a_slot, a): (usize, &Log), (b_slot, b): (usize, &Log)) -> Checked {
    let Some(index) = a.history.iter().zip(&b.history).position(|(a, b)| a != b) else {
        return Ok(());
    };
    let tick = TickNumber(index as u32 + 1);
    // What a dropped peer ran is void from the first cut of the view that dropped it.
    let parts_here = |log: &Log| drops(log).any(|(_, dropped_on)| dropped_on == tick);
    let dropped = |log: &Log, slot: usize| drops(log).any(|(seat, _)| seat.index() == slot);
    let is_void = |(slot, log): (usize, &Log), other: &Log| {
        parts_here(other)
            && (dropped(other, slot) || other.confirmed.is_none() || log.confirmed.is_none())
    };
    require(is_void((a_slot, a), b) || is_void((b_slot, b), a), "one history", || {
        format!("slots {a_slot} and {b_slot} part on tick {tick}")
    })?;

    let company = |log: &Log| {
        logs.iter()
            .filter(|other| other.confirmed.is_some() && other.history == log.history)
            .count()
    };
    let both_went_on = company(a) > 1 && company(b) > 1;
    require(!both_went_on, "one history", || {
        format!("slots {a_slot} and {b_slot} each finished with others")
    })
}
