//! The lobby and the setup of a match, as a script sees them.

use godot::prelude::*;
use quickmarch::{Lobby, MatchSetup};

use crate::values::{Codec, name_of, peer_or_none, seat_or_none, text};

/// Who is here, and what is to be played. A peer is a machine, and a seat is a side in the game.
#[derive(GodotClass)]
#[class(init, base = RefCounted)]
pub struct QuickmarchLobby {
    /// The host's peer.
    #[var]
    host: i64,
    /// The match's settings, such as the map, or `null`.
    #[var]
    settings: Variant,
    /// The players, the spectators and the referee.
    #[var]
    members: Array<Gd<QuickmarchMember>>,
    /// A seat's number is its index.
    #[var]
    seats: Array<Gd<QuickmarchSeat>>,
}

/// One peer in a lobby.
#[derive(GodotClass)]
#[class(init, base = RefCounted)]
pub struct QuickmarchMember {
    /// Its number, which is not its seat's.
    #[var]
    peer: i64,
    /// Or -1.
    #[var]
    seat: i64,
    /// Another player has typed it, so show it as plain text and never as BBCode.
    #[var]
    name: GString,
    /// Its lasting key, proven, or empty if it has none.
    #[var]
    identity: GString,
    /// `"player"`, `"spectator"` or `"referee"`.
    #[var]
    kind: GString,
    /// Whether it has agreed to the present settings.
    #[var]
    is_ready: bool,
}

/// One side in a match.
#[derive(GodotClass)]
#[class(init, base = RefCounted)]
pub struct QuickmarchSeat {
    /// `"open"`, `"closed"`, `"player"` or `"ai"`.
    #[var]
    occupant: GString,
    /// The player, or the peer that runs the AI, or -1.
    #[var]
    peer: i64,
    /// The game's own, such as a faction, or `null`.
    #[var]
    settings: Variant,
}

/// What the first state of a match is built from. It is the same on every peer.
#[derive(GodotClass)]
#[class(init, base = RefCounted)]
pub struct QuickmarchSetup {
    /// The game's random generator has been seeded with it.
    #[var]
    pub seed: i64,
    /// Ticks in a second.
    #[var]
    #[init(val = 60)]
    tick_rate: i64,
    /// The seats that have a player or an AI.
    #[var]
    #[init(val = PackedInt32Array::from([0, 1]))]
    played_seats: PackedInt32Array,
    /// The settings, seats and players with which the match begins.
    #[var]
    #[init(val = Some(QuickmarchLobby::of_two_players()))]
    lobby: Option<Gd<QuickmarchLobby>>,
}

impl QuickmarchLobby {
    fn of_two_players() -> Gd<Self> {
        let member = |peer| QuickmarchMember {
            peer,
            seat: peer,
            name: text(format_args!("Player {}", peer + 1)),
            identity: GString::new(),
            kind: "player".into(),
            is_ready: true,
        };
        let seat =
            |peer| QuickmarchSeat { occupant: "player".into(), peer, settings: Variant::nil() };
        Gd::from_object(Self {
            host: 0,
            settings: Variant::nil(),
            members: (0..2).map(member).map(Gd::from_object).collect(),
            seats: (0..2).map(seat).map(Gd::from_object).collect(),
        })
    }

    pub fn of(lobby: &Lobby, codec: Codec) -> Gd<Self> {
        let members = lobby.members().iter().map(|member| QuickmarchMember {
            peer: member.id().0.into(),
            seat: seat_or_none(lobby.seat_of(member.id())),
            name: member.name().into(),
            identity: member.identity().map(text).unwrap_or_default(),
            kind: name_of(member.kind()),
            is_ready: member.is_ready(),
        });
        let seats = lobby.seats().iter().map(|seat| QuickmarchSeat {
            occupant: name_of(seat.occupant()),
            peer: peer_or_none(seat.holder()),
            settings: codec.read_payload(seat.settings()),
        });
        Gd::from_object(Self {
            host: lobby.host().0.into(),
            settings: codec.read_payload(lobby.settings()),
            members: members.map(Gd::from_object).collect(),
            seats: seats.map(Gd::from_object).collect(),
        })
    }
}

impl QuickmarchSetup {
    pub fn of(setup: &MatchSetup, codec: Codec) -> Gd<Self> {
        Gd::from_object(Self {
            seed: setup.seed().cast_signed(),
            tick_rate: setup.tick_rate().into(),
            played_seats: setup.played_seats().map(|seat| i32::from(seat.0)).collect(),
            lobby: Some(QuickmarchLobby::of(setup.lobby(), codec)),
        })
    }
}
