//! Keeps from ggrs the messages that it would panic on, or pile up. It trusts its peers, and we do
//! not.

use std::collections::BTreeMap;

use ggrs::{Frame, NULL_FRAME};

use super::MAX_LEAD_FRAMES;
use super::inputs::Inputs;
use super::message::{Body, Input, Message};
use crate::PeerId;

/// How far an honest peer's inputs can be beyond the last of ours that it has. Our own frame may
/// trail that one by as much again, and ggrs's queues of 128 have to hold both.
const LEAD: i64 = MAX_LEAD_FRAMES as i64 + 2;
/// ggrs multiplies a round trip by the frame rate in 32 bits.
const LONGEST_ROUND_TRIP_MS: u128 = 60_000;

/// What we have sent, which bounds what an honest peer can answer.
pub struct Screen {
    own_handle: Option<usize>,
    last_input: Frame,
    last_ping_ms: Option<u128>,
    sends_checksums: bool,
    /// The last frame for which each player has sent one.
    last_checksums: BTreeMap<PeerId, Frame>,
}

impl Screen {
    pub fn new(holders: &[PeerId], own_id: PeerId) -> Self {
        Self {
            own_handle: holders.iter().position(|&peer| peer == own_id),
            last_input: NULL_FRAME,
            last_ping_ms: None,
            sends_checksums: false,
            last_checksums: holders.iter().map(|&peer| (peer, NULL_FRAME)).collect(),
        }
    }

    pub fn on_sent(&mut self, message: &Message) {
        match &message.body {
            Body::Input(input) => {
                let own = self.own_handle.and_then(|handle| input.players.get(handle));
                self.last_input = own.map_or(self.last_input, |own| own.last_frame);
            }
            Body::QualityReport { ping_ms, .. } => self.last_ping_ms = Some(*ping_ms),
            Body::ChecksumReport { .. } => self.sends_checksums = true,
            _ => {}
        }
    }

    pub fn admit(&mut self, from: PeerId, mut message: Message) -> Option<Message> {
        // ggrs panics on an input from anybody but a player.
        let last_checksum = self.last_checksums.get_mut(&from)?;
        let is_sound = match &mut message.body {
            Body::Input(input) => {
                // On word that a player is gone, ggrs rolls back to the frame that the sender
                // names, and panics if that is outside its window. Its own timeout is safe.
                input.players.iter_mut().for_each(|player| player.disconnected = false);
                is_sound(input, self.last_input)
            }
            Body::QualityReply { ping_ms } => {
                self.last_ping_ms?.checked_sub(*ping_ms)? <= LONGEST_ROUND_TRIP_MS
            }
            // ggrs forgets old checksums only as newer ones come, and asserts that it wants them.
            &mut Body::ChecksumReport { frame, .. } => {
                let is_next =
                    *last_checksum < frame && i64::from(frame) <= i64::from(self.last_input) + LEAD;
                *last_checksum = if is_next { frame } else { *last_checksum };
                is_next && self.sends_checksums
            }
            _ => true,
        };
        is_sound.then_some(message)
    }
}

fn is_sound(input: &Input, own_last: Frame) -> bool {
    let is_within_reach = |inputs: Inputs| {
        i64::from(input.start_frame) + inputs.count() as i64 - 1
            <= i64::from(input.ack_frame) + LEAD
    };
    // ggrs never sends a request to disconnect, and panics on one that comes on the wrong frame.
    !input.disconnect_requested
        && input.ack_frame <= own_last
        && Inputs::unpack(&input.packed).is_some_and(is_within_reach)
}
