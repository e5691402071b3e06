//! The datagram that players send each other on every tick.
//!
//! An input packet says how far the sender's stream is sealed, and repeats every entry that the receiver
//! has not acknowledged. Any one input packet is thus complete, and a loss costs one interval between
//! input packets, never a round trip.

use crate::codec::wire::{Malformed, Put, Reader};
use crate::ids::{ClockTick, MatchNumber};

const MATCH_NUMBER_BITS: u8 = 0x07;
const BEHIND: u8 = 1 << 3;
const ON_TICK: u8 = 1 << 4;
const STALLED: u8 = 1 << 5;
const ACK: u8 = 1 << 6;
const ENTRIES: u8 = 1 << 7;

/// The flags of the extension, whose higher bits are the view.
const OFFERS_COPIES: u64 = 1;
const WANTS_COPIES: u64 = 1 << 1;
const IS_COPY: u64 = 1 << 2;
const VIEW_SHIFT: u32 = 3;

/// How many ticks ahead a frontier may be: more than the longest turns put it.
pub const LONGEST_LEAD: u32 = 8192;
/// The most that a header takes, with room for the entry that says goodbye.
pub const HEADER_BYTES: usize = 1 + 5 + 3 + 5 + 9 + 9 + 7;

/// See [`copies`](super::copies).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CopyFlags {
    pub offers: bool,
    pub wants: bool,
    pub is_copy: bool,
}

/// The part of an input packet before its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The last tick that fell due at the sender.
    pub due: ClockTick,
    /// There is none while the sender has no stream. It is always past `due`.
    pub frontier: Option<ClockTick>,
    /// It was sent as `due` fell due, so its time shows where the sender's clock stands.
    pub on_tick: bool,
    /// The sender is waiting for somebody's stream.
    pub stalled: bool,
    /// The sender's game runs its ticks more slowly than they fall due.
    pub behind: bool,
    /// The number of the sender's view.
    pub view: u32,
    pub copies: CopyFlags,
    /// How many entries of the receiver's stream the sender holds.
    pub ack: Option<u64>,
    /// The index in the stream of the first entry that follows.
    pub first_entry: Option<u64>,
}

impl Header {
    pub fn write(&self, match_number: MatchNumber, out: &mut Vec<u8>) {
        let flag = |set: bool, flag: u8| if set { flag } else { 0 };
        out.push(
            match_number.0 as u8 & MATCH_NUMBER_BITS
                | flag(self.on_tick, ON_TICK)
                | flag(self.stalled, STALLED)
                | flag(self.behind, BEHIND)
                | flag(self.ack.is_some(), ACK)
                | flag(self.first_entry.is_some(), ENTRIES),
        );
        out.put_varint(self.due.0);
        // Most matches never have a use for the extension, so the lead's lowest bit says whether it is there.
        let extension = (u64::from(self.view) << VIEW_SHIFT)
            | (u64::from(self.copies.offers) * OFFERS_COPIES)
            | (u64::from(self.copies.wants) * WANTS_COPIES)
            | (u64::from(self.copies.is_copy) * IS_COPY);
        let lead = self.frontier.map_or(0, |frontier| frontier.0 - self.due.0);
        out.put_varint(lead << 1 | u32::from(extension != 0));
        let optional = [Some(extension).filter(|&bits| bits != 0), self.ack, self.first_entry];
        optional.into_iter().flatten().for_each(|number| out.put_varint(number));
    }

    /// `None` if the input packet belongs to another match.
    pub fn read(match_number: MatchNumber, reader: &mut Reader) -> Result<Option<Self>, Malformed> {
        let flags = reader.u8()?;
        let has = |flag: u8| flags & flag != 0;
        let due = ClockTick(reader.varint()?);
        let lead_and_bit: u32 = reader.varint()?;
        let lead = Some(lead_and_bit >> 1).filter(|&lead| lead <= LONGEST_LEAD).ok_or(Malformed)?;
        let extension: u64 = if lead_and_bit & 1 == 1 { reader.varint()? } else { 0 };
        let [offers, wants, is_copy] =
            [OFFERS_COPIES, WANTS_COPIES, IS_COPY].map(|flag| extension & flag != 0);
        let header = Self {
            due,
            frontier: (lead > 0).then(|| due + lead),
            on_tick: has(ON_TICK),
            stalled: has(STALLED),
            behind: has(BEHIND),
            view: u32::try_from(extension >> VIEW_SHIFT).map_err(|_| Malformed)?,
            copies: CopyFlags { offers, wants, is_copy },
            ack: has(ACK).then(|| reader.varint()).transpose()?,
            first_entry: has(ENTRIES).then(|| reader.varint()).transpose()?,
        };
        Ok((flags & MATCH_NUMBER_BITS == match_number.0 as u8 & MATCH_NUMBER_BITS)
            .then_some(header))
    }
}
