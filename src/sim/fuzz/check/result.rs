//! One result: no two peers are told of different agreed ends, and what each is told is true.

use super::{Checked, Peer, require};
use crate::sim::EventKind;
use crate::sim::fuzz::plan::Plan;
use crate::verify::{Authority, MatchResult};

const PROMISE: &str = "one result";

pub fn check(peers: &[Peer], plan: &Plan) -> Checked {
    let told = peers.iter().filter_map(|peer| Some((peer.slot, peer.log.end()?)));
    let agreed: Vec<_> = told.filter(|(_, end)| end.result == MatchResult::Agreed).collect();
    for pair in agreed.windows(2) {
        require(pair[0].1 == pair[1].1, PROMISE, || format!("two agreed ends: {pair:?}"))?;
    }
    peers.iter().try_for_each(|peer| is_true(peer, peers, plan))
}

fn is_true(Peer { slot, log, .. }: &Peer, peers: &[Peer], plan: &Plan) -> Checked {
    let Some(end) = &log.finished else { return Ok(()) };
    require(end.agreed == (end.result == MatchResult::Agreed), PROMISE, || {
        format!("slot {slot}: {end:?}")
    })?;

    let is_in_that_state = log.checksum == Some(end.checksum) || end.result == MatchResult::Void;
    require(log.tick() == end.tick && is_in_that_state, PROMISE, || {
        format!(
            "slot {slot} is on tick {} with {:?}, and was told {end:?}",
            log.tick(),
            log.checksum
        )
    })?;
    match end.result {
        MatchResult::Agreed => {
            // One player has a quorum only if the last of the others left, or was alive to vote on its drop.
            // The referee is no player.
            let lone =
                peers.iter().filter(|peer| end.confirmed_by == Vec::from_iter(peer.log.own_id()));
            let mut lone = lone.filter(|peer| {
                !peer.log.spectates && !peer.is_referee() && peer.log.end() == log.end()
            });
            let has_had_company = |peer: &Peer| {
                peer.log.events.iter().any(|event| matches!(event.kind, EventKind::Joined { .. }))
                    || peer.log.setup.iter().any(|it| it.lobby().players().len() > 1)
            };
            require(
                lone.all(|peer| peer.log.has_seen_a_live_peer_go || !has_had_company(peer)),
                PROMISE,
                || {
                    format!(
                        "slot {slot} was told of an agreed end that the last of two had confirmed alone"
                    )
                },
            )
        }
        MatchResult::Unconfirmed => {
            let is_told = |peer: &Peer| peer.log.is_playing_on || peer.log.had_newcomer_at_the_end;
            let confirmers = peers.iter().filter(|peer| {
                !peer.log.spectates
                    && peer.log.own_id().is_some_and(|id| end.confirmed_by.contains(&id))
            });
            let mut finishers = confirmers.filter(|peer| peer.log.end() == log.end());
            require(finishers.all(is_told), PROMISE, || {
                format!(
                    "slot {slot} ended unconfirmed, and its side was not told that it had no quorum"
                )
            })
        }
        MatchResult::Void => {
            let diverges =
                peers.iter().any(|peer| peer.log.diverges_from.is_some() && !peer.log.spectates);
            // A one-off desync can be settled only while both sides are there to run again.
            let lost_its_other_side = peers.iter().any(|peer| {
                let undecided =
                    peer.log.diagnoses.iter().filter(|it| it.authority == Authority::Undecided);
                let mut sides = undecided.flat_map(|it| [&it.minority, &it.majority]);
                sides.any(|side| side.iter().all(|&id| peer.log.departed.contains(id)))
            });
            require(diverges || plan.plants_desync() && lost_its_other_side, PROMISE, || {
                format!("slot {slot} ended void, with deterministic rules and nobody gone")
            })?;
            let was_offered_a_save =
                !log.saves.is_empty() || log.is_away || !log.earlier.is_empty();
            require(log.spectates || was_offered_a_save, "no lost match", || {
                format!("slot {slot} ended void, and was offered no save")
            })
        }
    }
}
