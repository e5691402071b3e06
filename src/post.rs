//! Addresses messages to the part of another peer that should read them.

use serde::Serialize;

use crate::codec::{self, wire::Malformed, wire::Put, wire::Reader};
use crate::ids::{PeerSet, Round};
use crate::link::{Bytes, Lane};
use crate::mesh::{Mesh, Remote};
use crate::time::Moment;

/// The first field of every message. A match's topics name the match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
    Lobby,
    Lockstep(Round),
    Verify(Round),
    Membership(Round),
    Start(Round),
    Feed(Round),
    Inquest(Round),
    Files,
    /// The game's own.
    Message,
}

impl Topic {
    pub fn round(self) -> Option<Round> {
        match self {
            Self::Lobby | Self::Files | Self::Message => None,
            Self::Lockstep(round)
            | Self::Verify(round)
            | Self::Membership(round)
            | Self::Start(round)
            | Self::Feed(round)
            | Self::Inquest(round) => Some(round),
        }
    }

    fn field(self) -> u64 {
        let (kind, round) = match self {
            Self::Lobby => (0, Round(0)),
            Self::Lockstep(round) => (1, round),
            Self::Verify(round) => (2, round),
            Self::Membership(round) => (3, round),
            Self::Start(round) => (4, round),
            Self::Feed(round) => (5, round),
            Self::Files => (6, Round(0)),
            Self::Message => (7, Round(0)),
            Self::Inquest(round) => (8, round),
        };
        u64::from(round.0) << 4 | kind
    }

    /// Splits a message into its topic and its body.
    pub fn read(message: &[u8]) -> Result<(Self, &[u8]), Malformed> {
        let mut reader = Reader::new(message);
        let field: u64 = reader.varint()?;
        let round = Round((field >> 4) as u32);
        let topic = match field & 15 {
            0 => Self::Lobby,
            1 => Self::Lockstep(round),
            2 => Self::Verify(round),
            3 => Self::Membership(round),
            4 => Self::Start(round),
            5 => Self::Feed(round),
            6 => Self::Files,
            7 => Self::Message,
            8 => Self::Inquest(round),
            _ => return Err(Malformed),
        };
        Ok((topic, reader.rest()))
    }

    fn envelop(self, body: &impl Serialize) -> Bytes {
        let mut message = Bytes::new();
        message.put_varint(self.field());
        codec::append_message(body, &mut message);
        message
    }
}

/// The mesh and the time, lent to a state machine for one step.
pub(crate) struct Post<'a> {
    pub now: Moment,
    pub mesh: &'a mut Mesh,
}

impl Post<'_> {
    pub fn send(&mut self, to: Remote, topic: Topic, body: &impl Serialize) {
        self.dispatch(to, Lane::Prompt, topic, topic.envelop(body));
    }

    pub fn send_all(&mut self, to: PeerSet, lane: Lane, topic: Topic, body: &impl Serialize) {
        let message = topic.envelop(body);
        for peer in to.iter() {
            self.dispatch(Remote::Member(peer), lane, topic, &message[..]);
        }
    }

    fn dispatch(&mut self, to: Remote, lane: Lane, topic: Topic, message: impl Into<Bytes>) {
        self.mesh.send(self.now, to, lane, message);
        // These are the steps of a join or of a change of view, each of which waits for the last.
        let is_step = matches!(topic, Topic::Lobby | Topic::Membership(_) | Topic::Feed(_));
        if is_step && lane == Lane::Prompt {
            self.mesh.hurry(to, lane);
        }
    }

    /// Sends once, and never again. The message must fit one datagram.
    pub fn send_once(&mut self, to: PeerSet, topic: Topic, body: &impl Serialize) {
        let message = topic.envelop(body);
        to.iter().for_each(|peer| self.mesh.send_postcard(self.now, peer, message.to_vec()));
    }

    pub fn close(&mut self, remote: Remote) {
        self.mesh.close(self.now, remote);
    }
}
