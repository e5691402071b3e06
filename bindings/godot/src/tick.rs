//! One tick, as a script sees it.

use godot::prelude::*;
use quickmarch::{Change, GameError, PaceRequest, PeerId, SeatId, Tick, TickMode};
use serde_bytes::ByteBuf;

use crate::values::{self, Codec, name_of};

/// All that happens on one tick. It is the same on every peer, but for `is_catching_up`.
#[derive(GodotClass)]
#[class(no_init, base = RefCounted)]
pub struct QuickmarchTick {
    /// The first is 1.
    #[var(no_set)]
    number: i64,
    /// Ticks are running as fast as they can, and some for the second time. Only sound and effects may depend on it.
    #[var(no_set)]
    is_catching_up: bool,
    /// In their agreed order.
    #[var(no_set)]
    commands: Array<Gd<QuickmarchCommand>>,
    /// What changes before the commands. Each has a `kind`: `"dropped"` with `seat` and `reason`; `"rejoined"`,
    /// `"joined"` or `"handed_over"` with `seat` and `peer`; `"pause"`, `"resume"` or `"speed"` with `peer` and `speed`.
    #[var(no_set)]
    changes: Array<VarDictionary>,
    outcome: Option<Variant>,
    ejected: Vec<i64>,
}

/// What one seat has ordered.
#[derive(GodotClass)]
#[class(no_init, base = RefCounted)]
pub struct QuickmarchCommand {
    /// The library has checked that the sender holds this seat.
    #[var(no_set)]
    seat: i64,
    /// What was submitted. It is plain data, and a cheat may send any, so check its type and its range.
    #[var(no_set)]
    value: Variant,
}

#[godot_api]
impl QuickmarchTick {
    /// Makes this the last tick.
    #[func]
    fn finish(&mut self) {
        self.outcome = Some(Variant::nil());
    }

    /// Makes this the last tick, and says how the match came out. The players sign that.
    #[func]
    fn finish_with(&mut self, outcome: Variant) {
        self.outcome = Some(outcome);
    }

    /// Takes a seat from its holder as of the next tick, as for cheating.
    #[func]
    fn eject(&mut self, seat: i64) {
        self.ejected.push(seat);
    }
}

impl QuickmarchTick {
    /// Every peer skips the same commands, those that are not plain data.
    pub fn of(tick: &Tick<ByteBuf>, codec: Codec) -> Gd<Self> {
        let command = |(seat, bytes): (SeatId, &ByteBuf)| {
            Some(Gd::from_object(QuickmarchCommand {
                seat: seat.0.into(),
                value: codec.decode(bytes).ok()?,
            }))
        };
        Gd::from_object(Self {
            number: tick.number().0.into(),
            is_catching_up: tick.mode() == TickMode::CatchingUp,
            commands: tick.commands().filter_map(command).collect(),
            changes: tick.changes().iter().filter_map(describe_change).collect(),
            outcome: None,
            ejected: Vec::new(),
        })
    }

    pub fn report_to(&self, tick: &Tick<ByteBuf>, codec: Codec) -> Result<(), GameError> {
        for &seat in &self.ejected {
            tick.eject(values::seat(seat)?);
        }
        match &self.outcome {
            Some(outcome) if outcome.is_nil() => tick.finish(),
            Some(outcome) => tick.finish_with(&codec.encode(outcome)?),
            None => {}
        }
        Ok(())
    }
}

fn describe_change(change: &Change) -> Option<VarDictionary> {
    let kind = &name_of(change);
    Some(match *change {
        Change::Dropped { seat, reason, .. } => {
            vdict! { "kind" => kind, "seat" => seat.0, "reason" => &name_of(reason) }
        }
        Change::HandedOver { seat, to: peer, .. }
        | Change::Rejoined { seat, peer, .. }
        | Change::Joined { seat, peer, .. } => {
            vdict! { "kind" => kind, "seat" => seat.0, "peer" => peer.0 }
        }
        Change::Pace { by, request, .. } => describe_request(by, request),
        _ => return None,
    })
}

pub fn describe_request(by: PeerId, request: PaceRequest) -> VarDictionary {
    let speed = if let PaceRequest::Speed(speed) = request { speed.as_percent() } else { 0 };
    vdict! { "kind" => &name_of(request), "peer" => by.0, "speed" => speed }
}
