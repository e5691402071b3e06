//! What a session tells the game.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::Duration;

use crate::codec::Payload;
use crate::game::{Checksum, DropReason, GameError, Pace, PaceRequest};
use crate::ids::{CommandId, PeerId, SeatId, TickNumber, TurnNumber};
use crate::lobby::{JoinError, LobbyError, LobbyEvent, MatchSetup, SharedFile};
use crate::lockstep::{Awaited, TrailReason, Trailing};
use crate::log::{Repair, Save, SaveError};
use crate::net::{Mesh, NetworkEvent, Remote, Route};
use crate::sync::{FileEvent, Ticket};
use crate::verify::{Desync, Diagnosis, MatchEnd, MatchResult, SignedResult};

/// A game that never reads its events loses the oldest minor ones after so many.
const MAX_UNREAD: usize = 4096;
/// Each holds a whole state.
const MAX_UNREAD_SAVES: usize = 8;

/// Something that the game may want to act on or show.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// Something happened in the lobby.
    Lobby(LobbyEvent),
    /// Something happened with a room, STUN or TURN server.
    Network(NetworkEvent),
    /// A match is about to start, or this peer is entering one that has. Build its first state, and call
    /// [`Session::loaded`](crate::Session::loaded).
    Loading(MatchSetup),
    /// The match has begun, and this peer has loaded it.
    Started,
    /// What this player needs to [`rejoin`](crate::rejoin) after a crash. Store it in place of the
    /// last: a new one comes whenever the players change.
    Ticket(Ticket),
    /// The match was paused or resumed, or its speed has changed.
    Pace(Pace),
    /// The game did not [permit](crate::Game::permits) a request of this peer's.
    Denied(PaceRequest),
    /// Another member has [sent](crate::Session::send) us a message.
    #[non_exhaustive]
    Message {
        /// The sender, who may be a spectator.
        from: PeerId,
        /// The message, which [decodes](Payload::decode) as the type that was sent.
        message: Payload,
    },
    /// News of a file that this peer is [fetching](crate::Session::fetch).
    #[non_exhaustive]
    File {
        /// The file.
        file: SharedFile,
        /// The news.
        event: FileEvent,
    },
    /// Part of the [save that the lobby resumes](crate::Lobby::saved_match) has arrived. The engine fetches
    /// and restores it by itself.
    #[non_exhaustive]
    SaveDownload {
        /// Bytes so far.
        received: u64,
        /// Bytes in all.
        total: u64,
    },
    /// The game has been halted for long enough to notice, or the reason has changed.
    Waiting(Vec<Awaited>),
    /// The wait is over. It also comes before any end of the match.
    WaitOver,
    /// The match no longer waits for a player, which may be this one. It keeps its seats and plays on, and its
    /// commands take longer. [`Stats::trailing`] says how far behind it is.
    #[non_exhaustive]
    Trailing {
        /// The player.
        peer: PeerId,
        /// Why it trails.
        reason: TrailReason,
        /// The last tick that had run here.
        tick: TickNumber,
    },
    /// A player who was [trailing](Self::Trailing) is in step again.
    #[non_exhaustive]
    InStep {
        /// The player.
        peer: PeerId,
    },
    /// This peer trails, and had run these ticks with input that never reached the others. The game's state is
    /// [restored](Self::Restored) and they run again, as the others ran them. No command is lost: one of ours that
    /// ran on them runs on a later tick instead.
    TakenBack(RangeInclusive<TickNumber>),
    /// Our state differs from a peer's. For a player, a diagnosis follows.
    Desync(Desync),
    /// The players have found out who has desynced and where. The [`Recovery`](crate::Recovery)
    /// does not wait for this, so [`Repaired`](Self::Repaired) may come first.
    Diagnosed(Diagnosis),
    /// A player that had desynced, which may be this one, has the right state again.
    Repaired(Repair),
    /// The match was [saved](crate::Session::save), by any player's wish, or it is about to end
    /// [void](MatchResult::Void) and this is the last state on which all agreed. Store this.
    Saved(Save),
    /// The match was to be saved, and this peer has no save of it.
    SaveFailed(SaveError),
    /// The whole [replay](crate::Session::record) has been written.
    Recorded,
    /// The recording has stopped, and the match goes on. What was written can be played.
    RecordingFailed(Arc<std::io::Error>),
    /// Some of a seat's commands did not decode as the game's type. Every peer has skipped them.
    #[non_exhaustive]
    BadCommand {
        /// The seat that gave it.
        seat: SeatId,
        /// The tick on which they would have run.
        tick: TickNumber,
    },
    /// This peer has come to the end of the match, and the session is back in its lobby. If the peer had
    /// been dropped after its last tick, [`Ended`](Self::Ended) follows.
    Finished(Finished),
    /// The result with the players' signatures, for a ladder. It follows [`Finished`](Self::Finished)
    /// by about a round trip, and at most three seconds, on each player and referee whose own game
    /// ran the last tick. A game that leaves sooner gets those signatures that have come by then.
    Signed(SignedResult),
    /// The others have ended the match without this peer, whose own state is not that of the end.
    /// [`Missed`](Self::Missed) or [`Ended`](Self::Ended) follows.
    FinishedElsewhere(MatchEnd),
    /// Too few players answer for this one to go on: it may be the one that is cut off. It waits
    /// for them, and looks for the host in case they have gone on without it. Meanwhile the game can
    /// [save](crate::Session::save), or [play on](crate::Session::play_on).
    Isolated,
    /// This side of the match is playing on without a quorum, so its result will be
    /// [unconfirmed](MatchResult::Unconfirmed). It keeps looking for the others, and gives way to them if
    /// they have gone on with a quorum.
    PlayingOn,
    /// This peer was playing on, and is in a match with a quorum again.
    QuorumRestored,
    /// This peer is out of the running match through no wish of its own, and is on its way back.
    Rejoining,
    /// Part of a snapshot has arrived, from which this peer will take up the match.
    #[non_exhaustive]
    Snapshot {
        /// Bytes so far.
        received: u64,
        /// Bytes in all.
        total: u64,
    },
    /// The game's state has been replaced by a snapshot, which has the agreed checksum.
    #[non_exhaustive]
    Restored {
        /// The tick after which it was taken.
        tick: TickNumber,
    },
    /// This player has its seats again.
    #[non_exhaustive]
    Rejoined {
        /// The last tick before that.
        tick: TickNumber,
        /// Its commands before this one have run, and no later one will. Ids count on from here.
        /// If it has meanwhile played on a side that then [gave way](Self::PlayingOn), nothing that it gave
        /// there has run, and this counts its commands from before.
        first_unrun: CommandId,
    },
    /// The match is over, and this peer did not get to its end. The session is back in its lobby.
    Missed,
    /// The match was called off while it was loading, and the session is back in its lobby.
    #[non_exhaustive]
    Aborted {
        /// The host that it had.
        peer: PeerId,
        /// What became of it.
        reason: DropReason,
    },
    /// The session is over. Only the end of a recording may follow.
    Ended(SessionError),
}

/// How a match ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finished {
    /// The last tick.
    pub tick: TickNumber,
    /// The checksum of the last state.
    pub checksum: Checksum,
    /// Whether the result is [`MatchResult::Agreed`].
    pub agreed: bool,
    /// How far this end can be relied on.
    pub result: MatchResult,
    /// The players, and the referee if any, who ended on this tick and checksum. None if it is void.
    pub confirmed_by: Vec<PeerId>,
    /// Our commands that were submitted too late to run.
    pub unrun: Range<CommandId>,
}

/// Why a session is over, or cannot do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SessionError {
    /// This peer did not get in, or back in.
    #[error(transparent)]
    Join(#[from] JoinError),
    /// The others went on without this peer.
    #[error("removed from the session: this player {0}")]
    Removed(DropReason),
    /// The host has gone from the lobby, and nobody was there to take its place.
    #[error("the session is over: the host {0}")]
    HostLost(DropReason),
    /// This peer was cut off from a match, and did not find its way back in time.
    #[error("lost contact with most of the other players, who may have played on")]
    Isolated,
    /// This player was let back in, and in the [time allowed](crate::Config::rejoin_timeout) did not get far enough to play.
    #[error(
        "could not catch up with the match in time: this machine or its line is too slow, or another player is out of reach"
    )]
    CannotCatchUp,
    /// Another peer's game wrote no snapshot, or ours did not get all of its state back from one. A
    /// [`SyncTest`](crate::SyncTest) finds the cause.
    #[error(
        "the game could not be brought to the state that the players agree on from a snapshot; a HashMap in the state does that, and a SyncTest finds other causes"
    )]
    BadSnapshot,
    /// The game called [`Session::leave`](crate::Session::leave).
    #[error("this player has left the session")]
    Left,
    /// The game's own step or snapshot failed.
    #[error("the game failed: {0}")]
    Game(Arc<dyn std::error::Error + Send + Sync>),
    /// The call came at the wrong time. The session goes on.
    #[error(transparent)]
    Lobby(#[from] LobbyError),
}

impl SessionError {
    pub(super) fn game(error: GameError) -> Self {
        Self::Game(error.into())
    }
}

/// Where a session stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// The host has not let us in yet.
    Joining,
    /// Before a match, or between two.
    Lobby,
    /// Somebody is still loading.
    Loading,
    /// Ticks run.
    Playing,
    /// Ticks run as the host passes them on.
    Spectating,
    /// This player is on its way back into the match, and cannot give commands yet.
    Rejoining,
    /// The last tick has run, and the peers are comparing their checksums.
    Finishing,
    /// The session is over.
    Ended,
    /// No ticks run, as too few players answer. See [`Event::Isolated`].
    Isolated,
}

/// Figures for an overlay or a log.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The last tick that ran.
    pub tick: TickNumber,
    /// The turn in which a command would be issued now.
    pub turn: TurnNumber,
    /// The mean length of this turn and the next. A command waits twice this.
    pub turn_length: Duration,
    /// The checksum of the last state that was checked.
    pub checksum: Checksum,
    /// Whom the match is waiting for at this moment.
    pub awaited: Vec<Awaited>,
    /// How the match's clock runs, and whose machine slows it.
    pub pace: Pace,
    /// The player whose commands take the longest to get here. If turns are long, its network or ours is why.
    pub furthest: Option<PeerId>,
    /// The players for whom the match does not wait, in the order of their ids.
    pub trailing: Vec<Trailing>,
    /// The link to each other peer, in the order of their ids.
    pub links: Vec<LinkStats>,
}

/// The state of the link to one peer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LinkStats {
    /// The other end.
    pub peer: PeerId,
    /// How packets get there.
    pub route: Route,
    /// The smoothed round-trip time.
    pub round_trip: Duration,
    /// The round trip's mean deviation.
    pub jitter: Duration,
    /// The share of its recent packets that never came, from 0 to 1.
    pub loss: f32,
}

impl LinkStats {
    pub(super) fn of(peer: PeerId, mesh: &Mesh) -> Option<Self> {
        let (link, route) = (mesh.link(Remote::Member(peer))?, mesh.route(peer)?);
        let (round_trip, jitter) = (link.timing().round_trip(), link.timing().jitter());
        Some(Self { peer, route, round_trip, jitter, loss: link.loss_per_mille() as f32 / 1000.0 })
    }
}

impl Event {
    fn outdates(&self, older: &Self) -> bool {
        match (self, older) {
            (Self::Lobby(LobbyEvent::Changed), Self::Lobby(LobbyEvent::Changed))
            | (Self::Snapshot { .. }, Self::Snapshot { .. })
            | (Self::SaveDownload { .. }, Self::SaveDownload { .. }) => true,
            (Self::File { file, .. }, Self::File { file: same, event: FileEvent::Progress(_) }) => {
                file == same
            }
            _ => false,
        }
    }

    /// Whether a game that missed it would be misled or stuck.
    fn is_vital(&self) -> bool {
        !matches!(
            self,
            Self::Lobby(_)
                | Self::Network(_)
                | Self::Waiting(_)
                | Self::WaitOver
                | Self::Trailing { .. }
                | Self::InStep { .. }
                | Self::Pace(_)
                | Self::Denied(_)
                | Self::Message { .. }
                | Self::Snapshot { .. }
                | Self::SaveDownload { .. }
                | Self::File { event: FileEvent::Progress(_), .. }
                | Self::BadCommand { .. }
                | Self::Repaired(_)
        )
    }
}

#[derive(Default)]
pub(super) struct Events {
    unread: VecDeque<Event>,
    /// The game has not been woken for what is here. One that never reads is not woken twice.
    is_news: bool,
    /// How many saves another thread is working on.
    saves_under_way: usize,
    /// The end of a match or of the session waits for those, since a game may exit when it reads that.
    held_back: VecDeque<Event>,
}

impl Events {
    pub fn on_save_begun(&mut self) {
        self.saves_under_way += 1;
    }

    pub fn on_save_done(&mut self, result: Event) {
        self.saves_under_way -= 1;
        let held_back = std::mem::take(&mut self.held_back);
        [result].into_iter().chain(held_back).for_each(|event| self.push(event));
    }

    /// Whether events are on their way that the game must get before it is told that the session has ended.
    pub fn is_holding_back(&self) -> bool {
        !self.held_back.is_empty()
    }

    pub fn push(&mut self, event: Event) {
        let is_an_end = matches!(
            event,
            Event::Finished(_) | Event::FinishedElsewhere(_) | Event::Missed | Event::Ended(_)
        );
        if self.saves_under_way > 0
            && (is_an_end || self.is_holding_back())
            && self.held_back.len() < MAX_UNREAD
        {
            return self.held_back.push_back(event);
        }
        super::tracing_log::event(&event);
        self.is_news = true;
        self.unread.pop_back_if(|last| event.outdates(last));
        if matches!(event, Event::Saved(_)) {
            let saves = (0..self.unread.len())
                .filter(|&index| matches!(self.unread[index], Event::Saved(_)));
            if let Some(oldest) = saves.rev().nth(MAX_UNREAD_SAVES - 1) {
                self.unread.remove(oldest);
            }
        }
        if self.unread.len() == MAX_UNREAD {
            // Whoever floods us with messages loses its own first.
            let sender = |event: &Event| {
                if let Event::Message { from, .. } = event { Some(*from) } else { None }
            };
            let own = sender(&event)
                .and_then(|from| self.unread.iter().position(|old| sender(old) == Some(from)));
            self.unread.remove(
                own.or_else(|| self.unread.iter().position(|event| !event.is_vital())).unwrap_or(0),
            );
        }
        self.unread.push_back(event);
    }

    pub fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    pub fn is_news(&self) -> bool {
        self.is_news
    }

    pub fn mark_announced(&mut self) {
        self.is_news = false;
    }

    pub fn pop(&mut self) -> Option<Event> {
        self.is_news = self.unread.len() > 1;
        self.unread.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_minor_events_pushes_out_no_vital_one() {
        let mut events = Events::default();
        events.push(Event::Started);
        (0..3 * MAX_UNREAD).for_each(|_| events.push(Event::WaitOver));
        assert!(matches!(events.pop(), Some(Event::Started)));
        assert_eq!(events.unread.len(), MAX_UNREAD - 1);
    }
}
