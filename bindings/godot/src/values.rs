//! Values on their way between a script and the library.

use std::fmt::{Debug, Display};

use godot::classes::Engine;
use godot::global::{bytes_to_var, var_to_bytes};
use godot::prelude::*;
use quickmarch::{GameError, Payload, PeerId, SeatId};
use serde_bytes::ByteBuf;

use crate::encoding;

/// How a game's commands, settings, messages and outcome become bytes.
#[derive(Clone, Copy, Default)]
pub enum Codec {
    #[default]
    Variants,
    /// They are `PackedByteArray`s, which pass as they are.
    Raw,
}

impl Codec {
    pub fn encode(self, value: &Variant) -> Result<ByteBuf, GameError> {
        let bytes = match self {
            Self::Raw => value
                .try_to::<PackedByteArray>()
                .map_err(|_| "with `raw_bytes`, a value must be a PackedByteArray")?,
            Self::Variants => plain(var_to_bytes(value))?,
        };
        Ok(ByteBuf::from(bytes.as_slice()))
    }

    pub fn decode(self, bytes: &[u8]) -> Result<Variant, GameError> {
        let bytes = PackedByteArray::from(bytes);
        Ok(match self {
            Self::Raw => bytes.to_variant(),
            Self::Variants => bytes_to_var(&plain(bytes)?),
        })
    }

    /// `null` is the empty payload.
    pub fn to_payload(self, value: &Variant) -> Result<Payload, GameError> {
        Ok(if value.is_nil() { Payload::default() } else { Payload::new(&self.encode(value)?)? })
    }

    /// One that is not plain data reads as `null`.
    pub fn read_payload(self, payload: &Payload) -> Variant {
        payload
            .decode::<ByteBuf>()
            .ok()
            .and_then(|bytes| self.decode(&bytes).ok())
            .unwrap_or_default()
    }
}

pub fn plain(bytes: PackedByteArray) -> Result<PackedByteArray, GameError> {
    encoding::check(bytes.as_slice()).map_err(|problem| problem.to_string())?;
    Ok(bytes)
}

pub fn text(value: impl Display) -> GString {
    GString::from(&value.to_string())
}

/// The name of an enum's variant, such as `load_timeout`.
pub fn name_of(variant: impl Debug) -> GString {
    let shown = format!("{variant:?}");
    GString::from(shown.split(|it: char| !it.is_alphanumeric()).next().unwrap_or_default())
        .to_snake_case()
}

pub fn peer_or_none(peer: Option<PeerId>) -> i64 {
    peer.map_or(-1, |peer| peer.0.into())
}

pub fn seat_or_none(seat: Option<SeatId>) -> i64 {
    seat.map_or(-1, |seat| seat.0.into())
}

pub fn peers(peers: &[PeerId]) -> PackedInt32Array {
    peers.iter().map(|peer| i32::from(peer.0)).collect()
}

pub fn peer(id: i64) -> Result<PeerId, GameError> {
    Ok(PeerId(id.try_into().map_err(|_| format!("there is no peer {id}"))?))
}

pub fn seat(id: i64) -> Result<SeatId, GameError> {
    Ok(SeatId(id.try_into().map_err(|_| format!("there is no seat {id}"))?))
}

/// Calls a method of `ProjectSettings`, which is not among the classes that are generated.
pub fn project_settings(method: &str, argument: &GString) -> String {
    let settings = Engine::singleton().get_singleton("ProjectSettings");
    settings.expect("Godot always has it").call(method, &[argument.to_variant()]).to_string()
}

/// Resolves `user://` and `res://`.
pub fn system_path(path: &GString) -> String {
    project_settings("globalize_path", path)
}

pub fn in_file<T>(path: &str, result: Result<T, impl Display>) -> Result<T, GameError> {
    Ok(result.map_err(|error| format!("{path:?}: {error}"))?)
}
