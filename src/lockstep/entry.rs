//! What a peer's stream is made of.

use serde::{Deserialize, Serialize};

use super::schedule::Delay;
use crate::codec::wire::{Malformed, Put, Reader};
use crate::ids::{PeerId, SeatId, TickNumber, TurnNumber};

/// Something that the game asked for. These run in the order in which it asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Command {
        seat: SeatId,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    HandOver {
        seat: SeatId,
        to: PeerId,
    },
}

impl Order {
    pub fn size(&self) -> usize {
        match self {
            Self::Command { bytes, .. } => bytes.len(),
            Self::HandOver { .. } => 1,
        }
    }
}

/// Numbers a peer's parcels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParcelId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    Order(Order),
    /// The orders in the sender's oldest unused parcel, which every player already has.
    Parcel,
    /// The delay that the sender needs so as not to stall.
    Need(Delay),
}

/// The low five bits of the turn in which an entry was issued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IssueTurn(u8);

impl IssueTurn {
    const MASK: u32 = 31;

    pub fn new(turn: TurnNumber) -> Self {
        Self((turn.0 & Self::MASK) as u8)
    }

    pub fn expand(self, run_turn: TurnNumber) -> TurnNumber {
        let age = run_turn.0.wrapping_sub(self.0.into()) & Self::MASK;
        TurnNumber(run_turn.0.saturating_sub(age))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// When it runs.
    pub tick: TickNumber,
    pub issued: IssueTurn,
    pub item: Item,
}

impl Item {
    /// The most bytes that this takes in a beat.
    pub fn wire_size(&self) -> usize {
        const TICK_KIND_SEAT_AND_LENGTH: usize = 3 + 1 + 1 + 2;
        TICK_KIND_SEAT_AND_LENGTH + if let Self::Order(order) = self { order.size() } else { 0 }
    }
}

impl Entry {
    /// `open` is the first tick past the sender's frontier. No entry is later than that.
    pub fn write(&self, open: TickNumber, out: &mut Vec<u8>) {
        out.put_varint(open.0 - self.tick.0);
        let mut tag = |kind: u8| out.push(kind << 5 | self.issued.0);
        match &self.item {
            Item::Order(Order::Command { seat, bytes }) => {
                tag(0);
                out.push(seat.0);
                out.put_counted(bytes);
            }
            Item::Order(Order::HandOver { seat, to }) => {
                tag(1);
                out.extend([seat.0, to.0]);
            }
            Item::Parcel => tag(2),
            Item::Need(delay) => {
                tag(3);
                out.put_varint(delay.ticks());
            }
        }
    }

    /// Reads an entry. Most are repeats, so a command's bytes are copied only if it is `wanted`.
    pub fn read(
        open: TickNumber,
        wanted: bool,
        reader: &mut Reader,
    ) -> Result<Option<Self>, Malformed> {
        let tick = TickNumber(open.0.checked_sub(reader.varint()?).ok_or(Malformed)?);
        let tag = reader.u8()?;
        let item = match tag >> 5 {
            0 => {
                let (seat, bytes) = (SeatId(reader.u8()?), reader.counted()?);
                if !wanted {
                    return Ok(None);
                }
                Item::Order(Order::Command { seat, bytes: bytes.to_vec() })
            }
            1 => Item::Order(Order::HandOver {
                seat: SeatId(reader.u8()?),
                to: PeerId(reader.u8()?),
            }),
            2 => Item::Parcel,
            3 => Item::Need(reader.varint::<u32>()?.into()),
            _ => return Err(Malformed),
        };
        Ok(wanted.then_some(Self { tick, issued: IssueTurn::new(TurnNumber(tag.into())), item }))
    }
}
