//! The node's methods for the lobby.

use godot::global::Error;
use godot::prelude::*;
use quickmarch::{Delivery, LobbyChange, Occupant, RequestId};

use super::Quickmarch;
use crate::lobby::QuickmarchLobby;
use crate::values::{self, name_of, peer_or_none, text};

#[godot_api(secondary)]
impl Quickmarch {
    /// The lobby as this peer knows it. It is `null` while joining, and after the session has ended.
    #[func]
    fn get_lobby(&self) -> Option<Gd<QuickmarchLobby>> {
        Some(QuickmarchLobby::of(&self.look(|session| session.lobby())??, self.codec()))
    }

    /// This peer's number, or -1.
    #[func]
    fn get_own_peer(&self) -> i64 {
        if self.is_in_a_tick() {
            return peer_or_none(self.own_peer);
        }
        peer_or_none(self.look(|session| session.own_id()).flatten())
    }

    /// `"joining"`, `"lobby"`, `"loading"`, `"playing"`, `"spectating"`, `"rejoining"`, `"isolated"`, `"finishing"`
    /// or `"ended"`.
    #[func]
    fn get_phase(&self) -> GString {
        if self.is_in_a_tick() {
            return if self.own_seat.is_some() { "playing" } else { "spectating" }.into();
        }
        self.look(|session| name_of(session.phase())).unwrap_or("ended".into())
    }

    /// Where the session listens, or an empty string.
    #[func]
    fn get_address(&self) -> GString {
        self.look(|session| session.local_address()).flatten().map(text).unwrap_or_default()
    }

    /// Agrees to the present settings, or takes that back. A change of settings or seats takes it back too, and so does a match.
    #[func]
    fn set_ready(&mut self, is_ready: bool) -> Error {
        self.stays_ready = false;
        self.ask(|session| Ok(session.set_ready(is_ready)?))
    }

    /// Renames this peer.
    #[func]
    fn change_name(&mut self, name: GString) -> Error {
        self.ask(|session| Ok(session.change_lobby(LobbyChange::Name(name.to_string()))?))
    }

    /// Host only. Replaces the settings of the match.
    #[func]
    fn change_match_settings(&mut self, settings: Variant) -> Error {
        let settings = self.codec().to_payload(&settings);
        self.ask(|session| Ok(session.change_lobby(LobbyChange::MatchSettings(settings?))?))
    }

    /// Replaces the settings of a seat. A guest may do that for its own.
    #[func]
    fn change_seat_settings(&mut self, seat: i64, settings: Variant) -> Error {
        let settings = self.codec().to_payload(&settings);
        self.ask(|session| {
            Ok(session.change_lobby(LobbyChange::SeatSettings(values::seat(seat)?, settings?))?)
        })
    }

    /// Host only. Lets a joiner have this seat.
    #[func]
    fn open_seat(&mut self, seat: i64) -> Error {
        self.ask(|session| {
            Ok(session.change_lobby(LobbyChange::Seat(values::seat(seat)?, Occupant::Open))?)
        })
    }

    /// Host only. Keeps this seat empty.
    #[func]
    fn close_seat(&mut self, seat: i64) -> Error {
        self.ask(|session| {
            Ok(session.change_lobby(LobbyChange::Seat(values::seat(seat)?, Occupant::Closed))?)
        })
    }

    /// Moves a player to this seat. A guest may move itself to an open one.
    #[func]
    fn seat_player(&mut self, seat: i64, peer: i64) -> Error {
        self.ask(|session| {
            Ok(session.change_lobby(LobbyChange::Seat(
                values::seat(seat)?,
                Occupant::Player(values::peer(peer)?),
            ))?)
        })
    }

    /// Host only. Gives this seat to an AI that runs on `peer`, and gives its commands with `submit_for`.
    #[func]
    fn seat_ai(&mut self, seat: i64, peer: i64) -> Error {
        self.ask(|session| {
            Ok(session.change_lobby(LobbyChange::Seat(
                values::seat(seat)?,
                Occupant::Ai(values::peer(peer)?),
            ))?)
        })
    }

    /// Host only. Swaps two seats.
    #[func]
    fn swap_seats(&mut self, seat: i64, other: i64) -> Error {
        self.ask(|session| {
            Ok(session
                .change_lobby(LobbyChange::Swap(values::seat(seat)?, values::seat(other)?))?)
        })
    }

    /// Host only. Says yes to `join_requested`.
    #[func]
    fn accept(&mut self, request: i64) -> Error {
        self.ask(|session| Ok(session.accept(RequestId(request.cast_unsigned()))?))
    }

    /// Host only. Says no to it. The joiner is shown the reason.
    #[func]
    fn decline(&mut self, request: i64, reason: GString) -> Error {
        self.ask(|session| {
            Ok(session.decline(RequestId(request.cast_unsigned()), &reason.to_string())?)
        })
    }

    /// Host only. Removes a guest, from the lobby or from a match.
    #[func]
    fn kick(&mut self, peer: i64) -> Error {
        self.ask(|session| Ok(session.kick(values::peer(peer)?)?))
    }

    /// Host only. Kicks a guest, and keeps its identity out of this session.
    #[func]
    fn ban(&mut self, peer: i64) -> Error {
        self.ask(|session| Ok(session.ban(values::peer(peer)?)?))
    }

    /// Host only. Starts the match with those who are here. All guests must be ready.
    #[func]
    fn start(&mut self) -> Error {
        self.ask(|session| Ok(session.start()?))
    }

    /// Sends plain data of up to about 4 kB, such as a line of chat, to all others. It arrives outside the game.
    #[func]
    fn send(&mut self, message: Variant) -> Error {
        let message = self.codec().encode(&message);
        self.ask(|session| Ok(session.send(&message?, Delivery::Reliable)?))
    }

    /// The same, to one member.
    #[func]
    fn send_to(&mut self, peer: i64, message: Variant) -> Error {
        let message = self.codec().encode(&message);
        self.ask(|session| {
            Ok(session.send_to(&[values::peer(peer)?], &message?, Delivery::Reliable)?)
        })
    }
}
