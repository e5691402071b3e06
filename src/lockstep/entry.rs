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

/// Something that the game asked of the match itself. These run in a pause too, and so may overtake orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    Pace(PaceRequest),
    /// Every player is to save the match.
    Save,
}

/// All that a game can ask for. Each runs exactly once, whichever stream it comes through.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Order(Order),
    Request(Request),
}

/// A player's orders and its requests are each numbered from 0. This is the next number of either.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ActionCount {
    pub orders: u64,
    pub requests: u64,
}

impl ActionCount {
    /// The number of the kind that `action` is of.
    pub fn of(&mut self, action: &Action) -> &mut u64 {
        match action {
            Action::Order(_) => &mut self.orders,
            Action::Request(_) => &mut self.requests,
        }
    }
}

/// A trailing player's action in its proxy's stream. It counts only if its number is the owner's next, so
/// two proxies can carry it and it still runs once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forwarded {
    pub owner: PeerId,
    pub number: u64,
    pub action: Action,
}

/// Numbers a peer's bulk commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BulkId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Item {
    Own(Action),
    Forwarded(Forwarded),
    /// The orders in this bulk command, which every player in step already has.
    Bulk(BulkId),
    /// The delay that the sender needs so as not to stall.
    Need(Delay),
    /// The greatest speed at which this peer's machine keeps up. It is the sender, or one who is catching up.
    Capacity(Speed, PeerId),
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
    pub fn action(&self) -> Option<&Action> {
        match self {
            Self::Own(action) | Self::Forwarded(Forwarded { action, .. }) => Some(action),
            _ => None,
        }
    }

    pub fn is_order(&self) -> bool {
        matches!(self.action(), Some(Action::Order(_)))
    }

    /// The bytes of the game's own in it.
    pub fn size(&self) -> usize {
        if let Some(Action::Order(order)) = self.action() { order.size() } else { 0 }
    }

    /// The most bytes that this takes in an input packet.
    pub fn wire_size(&self) -> usize {
        const TICK_AND_KIND: usize = 3 + 1;
        const SEAT_AND_LENGTH: usize = 1 + 2;
        const OWNER_AND_KIND: usize = 1 + 1;
        TICK_AND_KIND
            + match self {
                Self::Own(Action::Order(order)) => SEAT_AND_LENGTH + order.size(),
                Self::Forwarded(Forwarded { number, .. }) => {
                    let number_bytes = (number | 1).ilog2() as usize / 7 + 1;
                    OWNER_AND_KIND + number_bytes + SEAT_AND_LENGTH + self.size()
                }
                Self::Bulk(_) | Self::View(_) => 5,
                Self::Capacity(..) => 3,
                Self::Need(_) | Self::Own(Action::Request(_)) | Self::Leave => 2,
            }
    }
}

/// The top three bits of an entry's tag.
mod kind {
    pub const COMMAND: u8 = 0;
    pub const HAND_OVER: u8 = 1;
    pub const BULK: u8 = 2;
    pub const NEED: u8 = 3;
    /// Its owner, its number and the kind of its action follow.
    pub const FORWARDED: u8 = 4;
    pub const CAPACITY: u8 = 5;
    pub const REQUEST: u8 = 6;
    /// View 0 needs no acknowledgement, and so stands for leaving.
    pub const VIEW: u8 = 7;
}

impl Action {
    fn kind(&self) -> u8 {
        match self {
            Self::Order(Order::Command { .. }) => kind::COMMAND,
            Self::Order(Order::HandOver { .. }) => kind::HAND_OVER,
            Self::Request(_) => kind::REQUEST,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Order(Order::Command { seat, bytes }) => {
                out.push(seat.0);
                out.put_counted(bytes);
            }
            Self::Order(Order::HandOver { seat, to }) => out.extend([seat.0, to.0]),
            Self::Request(request) => out.put_varint(match request {
                Request::Pace(PaceRequest::Pause) => 0,
                Request::Pace(PaceRequest::Resume) => 1,
                Request::Save => 2,
                Request::Pace(PaceRequest::Speed(speed)) => speed.as_percent(),
            }),
        }
    }

    /// Most entries are repeats, so a command's bytes are copied only if it is `wanted`.
    fn read(kind: u8, wanted: bool, reader: &mut Reader) -> Result<Self, Malformed> {
        Ok(match kind {
            kind::COMMAND => {
                let (seat, bytes) = (SeatId(reader.u8()?), reader.counted()?);
                let bytes = if wanted { bytes.to_vec() } else { Vec::new() };
                Self::Order(Order::Command { seat, bytes })
            }
            kind::HAND_OVER => Self::Order(Order::HandOver {
                seat: SeatId(reader.u8()?),
                to: PeerId(reader.u8()?),
            }),
            kind::REQUEST => Self::Request(match reader.varint()? {
                0 => Request::Pace(PaceRequest::Pause),
                1 => Request::Pace(PaceRequest::Resume),
                2 => Request::Save,
                percent => Request::Pace(PaceRequest::Speed(Speed::percent(percent))),
            }),
            _ => return Err(Malformed),
        })
    }
}

impl Entry {
    /// `open` is the first tick past the sender's frontier. No entry is later than that.
    pub fn write(&self, open: ClockTick, out: &mut Vec<u8>) {
        out.put_varint(open.0 - self.tick.0);
        let mut tag = |kind: u8| out.push(kind << 5 | self.issued.0);
        match &self.item {
            Item::Own(action) => {
                tag(action.kind());
                action.write(out);
            }
            Item::Forwarded(Forwarded { owner, number, action }) => {
                tag(kind::FORWARDED);
                out.push(owner.0);
                out.put_varint(*number);
                out.push(action.kind());
                action.write(out);
            }
            Item::Bulk(id) => {
                tag(kind::BULK);
                out.put_varint(id.0);
            }
            Item::Need(delay) => {
                tag(kind::NEED);
                out.put_varint(delay.ticks());
            }
            Item::Capacity(speed, peer) => {
                tag(kind::CAPACITY);
                out.put_varint(speed.as_percent());
                out.push(peer.0);
            }
            Item::View(number) => {
                tag(kind::VIEW);
                out.put_varint(*number);
            }
            Item::Leave => {
                tag(kind::VIEW);
                out.push(0);
            }
        }
    }

    /// Reads an entry, and returns it if it is `wanted`.
    pub fn read(
        open: ClockTick,
        wanted: bool,
        reader: &mut Reader,
    ) -> Result<Option<Self>, Malformed> {
        let tick = ClockTick(open.0.checked_sub(reader.varint()?).ok_or(Malformed)?);
        let tag = reader.u8()?;
        let item = match tag >> 5 {
            kind::FORWARDED => {
                let (owner, number) = (PeerId(reader.u8()?), reader.varint()?);
                let action = Action::read(reader.u8()?, wanted, reader)?;
                Item::Forwarded(Forwarded { owner, number, action })
            }
            kind::BULK => Item::Bulk(BulkId(reader.varint()?)),
            kind::NEED => Item::Need(reader.varint::<u32>()?.into()),
            kind::CAPACITY => {
                Item::Capacity(Speed::percent(reader.varint()?), PeerId(reader.u8()?))
            }
            kind::VIEW => match reader.varint()? {
                0 => Item::Leave,
                number => Item::View(number),
            },
            kind => Item::Own(Action::read(kind, wanted, reader)?),
        };
        Ok(wanted.then_some(Self { tick, issued: IssueTurn::new(TurnNumber(tag.into())), item }))
    }
}
