//! What goes to `tracing` of each event. Chat, tickets and states never do.

use tracing::{debug, info, warn};

use super::event::{Event, SessionError};
use crate::lobby::LobbyEvent;

pub fn event(event: &Event) {
    match event {
        Event::Lobby(LobbyEvent::Departed { peer, reason }) => info!(%peer, "a member {reason}"),
        Event::Lobby(event @ LobbyEvent::HostChanged { .. }) => info!(?event, "a new host"),
        Event::Network(event) => info!(?event, "news of a server"),
        Event::Loading(setup) => info!(own_id = %setup.own_id(), "a match is loading"),
        Event::Started => info!("the match has started"),
        Event::Pace(pace) => info!(?pace, "the pace has changed"),
        Event::Waiting(awaited) => debug!(?awaited, "the match is waiting"),
        Event::WaitOver => debug!("the wait is over"),
        Event::Trailing { peer, reason, .. } => info!(%peer, "a player {reason}, and trails"),
        Event::InStep { peer } => info!(%peer, "a player is in step again"),
        Event::TakenBack(ticks) => info!(?ticks, "some ticks run again"),
        Event::Desync(desync) => warn!(?desync, "a desync"),
        Event::Diagnosed(diagnosis) => warn!("desync on {diagnosis}"),
        Event::Repaired(repair) => info!(?repair, "a desync is repaired"),
        Event::SaveFailed(error) => warn!(%error, "the match was not saved"),
        Event::RecordingFailed(error) => warn!(%error, "the recording has stopped"),
        Event::BadCommand { seat, tick } => debug!(%seat, %tick, "a command does not decode"),
        Event::Finished(end) => info!(tick = %end.tick, result = %end.result, "the match is over"),
        Event::FinishedElsewhere(end) => {
            info!(tick = %end.tick, result = %end.result, "the others have ended the match")
        }
        Event::Signed(_) => info!("the result is signed"),
        Event::PlayingOn => warn!("playing on without a quorum"),
        Event::QuorumRestored => info!("the match has a quorum again"),
        Event::Isolated => warn!("cut off from most players"),
        Event::Rejoining => info!("on the way back into the match"),
        Event::Restored { tick } => info!(%tick, "the state was replaced"),
        Event::Rejoined { tick, .. } => info!(%tick, "back in the match"),
        Event::Missed => warn!("the match has ended without this peer"),
        Event::Aborted { peer, reason } => warn!(%peer, "no match: the host {reason}"),
        Event::Ended(SessionError::Left) => info!("left the session"),
        Event::Ended(error) => warn!(%error, "the session has ended"),
        Event::Lobby(_)
        | Event::Ticket(_)
        | Event::Denied(_)
        | Event::Message { .. }
        | Event::File { .. }
        | Event::Saved(_)
        | Event::SaveDownload { .. }
        | Event::Recorded
        | Event::Snapshot { .. } => {}
    }
}
