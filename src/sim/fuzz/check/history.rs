//! One history: peers that remain together ran the same commands on the same ticks.

use super::{Checked, Peer, require};
use crate::ids::TickNumber;
use crate::sim::Log;
use crate::sim::history::History;

const PROMISE: &str = "one history";

pub fn check(peers: &[Peer], logs: &[Log]) -> Checked {
    for (index, a) in peers.iter().enumerate() {
        for b in &peers[index..] {
            for (ours, theirs) in
                a.histories.iter().flat_map(|x| b.histories.iter().map(move |y| (x, y)))
            {
                let is_void = |peer: &Peer, history: &History, tick| {
                    let is_final =
                        peer.log.finished.is_some() && std::ptr::addr_eq(history, peer.history());
                    !is_final && peer.log.may_be_void_from(tick, history, logs)
                };
                let parting = ours
                    .parts_with_no_drop(theirs)
                    .filter(|&tick| !is_void(a, ours, tick) && !is_void(b, theirs, tick))
                    .filter(|&tick| {
                        !peers.iter().any(|it| forked_past_its_cut(it, tick, [ours, theirs], logs))
                    });
                require(parting.is_none(), PROMISE, || {
                    format!(
                        "slots {} and {} part on tick {parting:?}, with no drop",
                        a.slot, b.slot
                    )
                })?;
            }
        }
        peers.iter().try_for_each(|other| against_finisher(a, other))?;
    }
    Ok(())
}

/// Whether one of the histories is that of a peer who played on without a quorum, and never heard that the others
/// had made it trail before `tick`. Unlike a drop, that cut shows in no tick.
fn forked_past_its_cut(
    peer: &Peer,
    tick: TickNumber,
    histories: [&History; 2],
    logs: &[Log],
) -> bool {
    let times_told = |log: &Log| {
        log.trailing
            .iter()
            .filter(|&&(id, after)| Some(id) == peer.log.own_id() && after < tick)
            .count()
    };
    let is_its = |history: &History| {
        let agrees = |own: &History| {
            own.last() >= tick && own.parts_from(history).is_none_or(|at| at > tick)
        };
        peer.histories.iter().any(agrees)
    };
    peer.log.played_on_at.is_some()
        && logs.iter().any(|log| times_told(log) > times_told(peer.log))
        && histories.into_iter().any(is_its)
}

/// Whoever ran other ticks than a finisher did was out of the finisher's match from there on.
fn against_finisher(finisher: &Peer, other: &Peer) -> Checked {
    let (Some(end), Some(setup)) = (&finisher.log.finished, &finisher.log.setup) else {
        return Ok(());
    };
    let (played, slots) = (finisher.history(), (finisher.slot, other.slot));
    let has_confirmed = other.log.own_id().is_some_and(|id| end.confirmed_by.contains(&id));
    let ends_alike = other.log.finished.as_ref().is_some_and(|theirs| theirs.agreed && end.agreed);
    if ends_alike {
        let parting = played.parts_from(other.history());
        require(parting.is_none(), PROMISE, || {
            format!("slots {slots:?} finished apart, from tick {parting:?}")
        })?;
    }
    if !has_confirmed || other.log.spectates {
        return Ok(());
    }
    let is_theirs =
        |history: &History| history.last() >= end.tick && played.parts_from(history).is_none();
    require(other.histories.iter().any(is_theirs), PROMISE, || {
        format!("slot {} counts slot {} as confirming ticks that it has not run", slots.0, slots.1)
    })?;
    let drops = played.drops(setup);
    let is_seated = setup.lobby().seats().iter().any(|seat| seat.holder() == other.log.own_id());
    for tick in other.histories.iter().filter_map(|history| played.parts_from(history)) {
        let was_dropped = drops.iter().any(|&(_, peer)| Some(peer) == other.log.own_id());
        // The drop of a peer with no seat shows in no tick.
        require(was_dropped || !is_seated || other.log.has_handed_over, PROMISE, || {
            format!("slots {slots:?} part on tick {tick}, and the second was never dropped")
        })?;
    }
    Ok(())
}
