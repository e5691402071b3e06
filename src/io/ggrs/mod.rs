//! Our lobby and mesh as the socket of a [ggrs](https://docs.rs/ggrs) 0.13 rollback game.
//!
//! Open a `Session<()>` in any of the usual ways and go through its lobby. When the match loads,
//! turn the session into a [`Socket`], and give ggrs a clone of that.

mod inputs;
mod message;
mod screen;

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ggrs::{NonBlockingSocket, PlayerType};
use serde::{Deserialize, Serialize};

use self::message::Message;
use self::screen::Screen;
use crate::{
    Change, CodecError, Delivery, Event, Game, MatchSetup, PeerId, SeatId, SendError, Session,
    SessionError, SubmitError, Tick,
};

/// The most that ggrs's input delay and prediction window may add up to, in frames. A peer that is
/// further ahead than this allows is not heard, as it could overflow ggrs's queues.
pub const MAX_LEAD_FRAMES: usize = 60;

/// Tells ggrs's messages from the game's own. No length, variant or wide integer encodes as 0xff.
const MARK: [u8; 2] = [0xff, b'g'];
/// Beyond so many unread messages, or events, the oldest are lost.
const MAX_UNREAD: usize = 4096;

/// A session that carries ggrs's messages between the players of one match, and screens out those
/// that would make ggrs panic. Clones share the session.
///
/// A match with no content runs underneath, which keeps the lobby's players and host up to date.
/// ggrs's polling drives it. It needs no more than a [tick rate](crate::Config::tick_rate) of 10.
#[derive(Clone)]
pub struct Socket(Arc<Mutex<Shared>>);

struct Shared {
    session: Session<()>,
    /// Who holds each of ggrs's players.
    holders: Vec<PeerId>,
    own_id: PeerId,
    unfinished: Unfinished,
    screen: Screen,
    messages: VecDeque<(PeerId, Message)>,
    events: VecDeque<Event>,
}

impl Socket {
    /// Takes over a session that has given [`Event::Loading`], and says that it has loaded.
    pub fn new(mut session: Session<()>, setup: &MatchSetup) -> Result<Self, SessionError> {
        let (lobby, own_id) = (setup.lobby(), setup.own_id());
        let holders: Vec<_> = lobby.seats().iter().filter_map(|seat| seat.holder()).collect();
        let unfinished =
            Unfinished(holders.iter().filter_map(|&peer| lobby.seat_of(peer)).collect());
        session.loaded(&unfinished)?;
        let (screen, messages, events) = (Screen::new(&holders, own_id), [].into(), [].into());
        let shared = Shared { session, holders, own_id, unfinished, screen, messages, events };
        Ok(Self(Arc::new(Mutex::new(shared))))
    }

    /// ggrs's players, in the order of their handles: one for each seat that is played.
    pub fn players(&self) -> Vec<PlayerType<PeerId>> {
        let Shared { holders, own_id, .. } = &*self.lock();
        let kind =
            |&peer| if peer == *own_id { PlayerType::Local } else { PlayerType::Remote(peer) };
        holders.iter().map(kind).collect()
    }

    /// The session's events since the last call, without ggrs's messages.
    pub fn events(&self) -> impl Iterator<Item = Event> + use<> {
        let mut shared = self.lock();
        shared.poll();
        std::mem::take(&mut shared.events).into_iter()
    }

    /// Lends the session, for chat or its figures. `look` must not call this socket or ggrs.
    pub fn with_session<T>(&self, look: impl FnOnce(&Session<()>) -> T) -> T {
        look(&self.lock().session)
    }

    /// Says that this player has confirmed the game's last frame. Keep polling ggrs, for the
    /// others' sake, until [`Event::Finished`] shows that all have said so or been dropped. That
    /// event's tick and checksum are not the rollback game's.
    pub fn finish(&self) -> Result<(), SubmitError> {
        self.lock().session.submit(()).map(drop)
    }

    /// Gives the session back, for another match or to [close](Session::close) it. This gives
    /// `None` unless it is the last clone, so drop ggrs's session first.
    pub fn into_session(self) -> Option<Session<()>> {
        let shared = Arc::into_inner(self.0)?.into_inner();
        Some(shared.unwrap_or_else(PoisonError::into_inner).session)
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl NonBlockingSocket<PeerId> for Socket {
    fn send_to(&mut self, message: &ggrs::Message, to: &PeerId) {
        match self.lock().send(message, *to) {
            Ok(()) => {}
            Err(error @ SendError::Codec(_)) => {
                tracing::error!(%error, "a message of ggrs's cannot be sent")
            }
            Err(error) => tracing::trace!(%error, %to, "a message of ggrs's is lost"),
        }
    }

    fn receive_all_messages(&mut self) -> Vec<(PeerId, ggrs::Message)> {
        let shared = &mut *self.lock();
        shared.poll();
        let admit =
            |(from, message)| Some((from, shared.screen.admit(from, message)?.to_ggrs().ok()?));
        shared.messages.drain(..).filter_map(admit).collect()
    }
}

impl std::fmt::Debug for Socket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Socket").finish_non_exhaustive()
    }
}

impl Shared {
    fn poll(&mut self) {
        // A failure comes as an event too.
        _ = self.session.advance(&mut self.unfinished);
        for event in self.session.events().take(MAX_UNREAD) {
            if let Event::Message { from, message } = &event
                && let Ok((MARK, message)) = message.decode()
            {
                push_bounded(&mut self.messages, (*from, message));
            } else {
                push_bounded(&mut self.events, event);
            }
        }
    }

    fn send(&mut self, message: &ggrs::Message, to: PeerId) -> Result<(), SendError> {
        let mut message = Message::from_ggrs(message)?;
        self.screen.on_sent(&message);
        // ggrs repeats all unacknowledged inputs in one message. Were one that is too long merely
        // dropped, every later one would be longer still.
        loop {
            match self.session.send_to(&[to], &(MARK, &message), Delivery::Unreliable) {
                Err(SendError::Codec(CodecError::TooLarge { .. })) if message.shorten() => {}
                sent => return sent,
            }
        }
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T) {
    if queue.len() == MAX_UNREAD {
        queue.pop_front();
    }
    queue.push_back(item);
}

/// The match underneath: the seats whose players have not called [`Socket::finish`].
#[derive(Serialize, Deserialize)]
struct Unfinished(BTreeSet<SeatId>);

impl Game for Unfinished {
    type Command = ();

    fn step(&mut self, tick: &Tick<()>) {
        tick.commands().for_each(|(seat, ())| _ = self.0.remove(&seat));
        for change in tick.changes() {
            if let Change::Dropped { seat, .. } = change {
                self.0.remove(seat);
            }
        }
        if self.0.is_empty() {
            tick.finish();
        }
    }
}
