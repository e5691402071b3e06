//! What a peer's stream is made of.

use serde::{Deserialize, Serialize};

use super::schedule::Delay;
use crate::codec::wire::{Malformed, Put, Reader};
use crate::game::{PaceRequest, Speed};
use crate::ids::{ClockTick, PeerId, SeatId, TurnNumber};

/// Something that the game asked for. These run in the order in which it asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Command {
        seat: SeatId,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// From the seat's holder, or from anybody if a dropped player left it vacant.
    HandOver { seat: SeatId, to: PeerId },
}

impl Order {
    pub fn as_command(&self) -> Option<(SeatId, &[u8])> {
        match self {
            Self::Command { seat, bytes } => Some((*seat, bytes)),
            Self::HandOver { .. } => None,
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Command { bytes, .. } => bytes.len(),
            Self::HandOver { .. } => 1,
        }
    }
}

/// Numbers a peer's bulk commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BulkId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Item {
    Order(Order),
    /// The orders in this bulk command, which every player already has.
    Bulk(BulkId),
    /// The delay that the sender needs so as not to stall.
    Need(Delay),
    /// The greatest speed at which this peer's machine keeps up. It is the sender, or one who is catching up.
    Capacity(Speed, PeerId),
    Request(PaceRequest),
    /// Every player is to save the match.
    Save,
    /// The sender has installed the view with this number. Its members get all that follows.
    View(u32),
    /// The stream ends with this tick, so nobody has to wait for a decision on where it does.
    Leave,
}

/// The low five bits of the turn in which an entry was issued.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// When it runs.
    pub tick: ClockTick,
    pub issued: IssueTurn,
    pub item: Item,
}

impl Item {
    pub fn as_order(&self) -> Option<&Order> {
        if let Self::Order(order) = self { Some(order) } else { None }
    }

    /// The most bytes that this takes in an input packet.
    pub fn wire_size(&self) -> usize {
        const TICK_AND_KIND: usize = 3 + 1;
        const SEAT_AND_LENGTH: usize = 1 + 2;
        TICK_AND_KIND
            + match self {
                Self::Order(order) => SEAT_AND_LENGTH + order.size(),
                Self::Bulk(_) | Self::View(_) => 5,
                Self::Capacity(..) => 3,
                Self::Need(_) | Self::Request(_) | Self::Save | Self::Leave => 2,
            }
    }
}

impl Entry {
    /// `open` is the first tick past the sender's frontier. No entry is later than that.
    pub fn write(&self, open: ClockTick, out: &mut Vec<u8>) {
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
            Item::Bulk(id) => {
                tag(2);
                out.put_varint(id.0);
            }
            Item::Capacity(speed, peer) => {
                tag(5);
                out.put_varint(speed.as_percent());
                out.push(peer.0);
            }
            Item::Request(request) => {
                tag(6);
                out.put_varint(match request {
                    PaceRequest::Pause => 0,
                    PaceRequest::Resume => 1,
                    PaceRequest::Speed(speed) => speed.as_percent(),
                });
            }
            Item::Save => {
                tag(6);
                out.push(2);
            }
            Item::View(number) => {
                tag(7);
                out.put_varint(*number);
            }
            Item::Leave => tag(4),
            Item::Need(delay) => {
                tag(3);
                out.put_varint(delay.ticks());
            }
        }
    }

    /// Reads an entry. Most are repeats, so a command's bytes are copied only if it is `wanted`.
    pub fn read(
        open: ClockTick,
        wanted: bool,
        reader: &mut Reader,
    ) -> Result<Option<Self>, Malformed> {
        let tick = ClockTick(open.0.checked_sub(reader.varint()?).ok_or(Malformed)?);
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
            2 => Item::Bulk(BulkId(reader.varint()?)),
            3 => Item::Need(reader.varint::<u32>()?.into()),
            4 => Item::Leave,
            5 => Item::Capacity(Speed::percent(reader.varint()?), PeerId(reader.u8()?)),
            6 => match reader.varint()? {
                0 => Item::Request(PaceRequest::Pause),
                1 => Item::Request(PaceRequest::Resume),
                2 => Item::Save,
                percent => Item::Request(PaceRequest::Speed(Speed::percent(percent))),
            },
            _ => Item::View(reader.varint()?),
        };
        Ok(wanted.then_some(Self { tick, issued: IssueTurn::new(TurnNumber(tag.into())), item }))
    }
}
