//! The node's methods for a match.

use std::fs::File;

use godot::global::Error;
use godot::prelude::*;
use quickmarch::{PaceRequest, Phase, Recording, Route, Save, SeatId, Session, Speed};
use serde_bytes::ByteBuf;

use super::{NO_SESSION, Quickmarch};
use crate::values::{self, in_file, peer_or_none, seat_or_none, system_path, text};

#[godot_api(secondary)]
impl Quickmarch {
    /// Gives a command, which is any plain data, for this player. If this returns `OK`, the command runs once on
    /// every peer, after those before it, unless the match ends first.
    #[func]
    fn submit(&mut self, command: Variant) -> Error {
        self.submit_to(None, &command)
    }

    /// The same for any seat that this peer holds, such as an AI's.
    #[func]
    fn submit_for(&mut self, seat: i64, command: Variant) -> Error {
        match values::seat(seat) {
            Ok(seat) => self.submit_to(Some(seat), &command),
            Err(error) => self.report(Err(error)),
        }
    }

    /// This player's seat, or -1. It differs between peers, so the rules must not ask.
    #[func]
    fn get_own_seat(&self) -> i64 {
        let in_lobby = |session: &Session<ByteBuf>| {
            let lobby = session.lobby().filter(|_| session.phase() == Phase::Lobby)?;
            Some(lobby.seat_of(session.own_id()?))
        };
        let seat = if self.is_in_a_tick() { None } else { self.look(in_lobby).flatten() };
        seat_or_none(seat.unwrap_or(self.own_seat))
    }

    /// How much of the time from the last tick to the next has gone, from 0 to 1. Draw each unit this far from
    /// its previous place to its present one.
    #[func]
    fn get_interpolation(&self) -> f32 {
        self.look(|session| session.interpolation()).unwrap_or(1.0)
    }

    /// Figures for an overlay: `tick`, `checksum`, `turn_length_ms`, `paused_by`, `speed_percent`, the peers that are
    /// `trailing`, and `links`, each with `peer`, `round_trip_ms`, `loss` and `is_relayed`.
    #[func]
    fn get_stats(&self) -> VarDictionary {
        let stats = self.look(|session| session.stats()).unwrap_or_default();
        let links = stats.links.iter().map(|link| {
            vdict! {
                "peer" => link.peer.0,
                "round_trip_ms" => link.round_trip.as_millis() as i64,
                "loss" => link.loss,
                "is_relayed" => link.route != Route::Direct,
            }
        });
        vdict! {
            "tick" => stats.tick.0,
            "checksum" => &text(stats.checksum),
            "turn_length_ms" => stats.turn_length.as_millis() as i64,
            "paused_by" => peer_or_none(stats.pace.paused_by),
            "speed_percent" => stats.pace.speed.as_percent(),
            "trailing" => &values::peers(&stats.trailing.iter().map(|it| it.peer).collect::<Vec<_>>()),
            "links" => &links.collect::<Array<VarDictionary>>(),
        }
    }

    /// Passes a seat that this peer holds to another peer.
    #[func]
    fn hand_over(&mut self, seat: i64, peer: i64) -> Error {
        self.ask(|session| Ok(session.hand_over(values::seat(seat)?, values::peer(peer)?)?))
    }

    /// Claims the seat of a dropped player, so that an AI on this peer can play it.
    #[func]
    fn take_over(&mut self, seat: i64) -> Error {
        self.ask(|session| Ok(session.take_over(values::seat(seat)?)?))
    }

    /// Asks to pause. The answer is `pace_changed` or `denied`.
    #[func]
    fn pause(&mut self) -> Error {
        self.ask(|session| Ok(session.request(PaceRequest::Pause)?))
    }

    /// Asks to end a pause.
    #[func]
    fn resume(&mut self) -> Error {
        self.ask(|session| Ok(session.request(PaceRequest::Resume)?))
    }

    /// Asks to play at this share of the tick rate, or the nearest from 10 to 800.
    #[func]
    fn change_speed(&mut self, percent: u32) -> Error {
        self.ask(|session| Ok(session.request(PaceRequest::Speed(Speed::percent(percent)))?))
    }

    /// Asks to save. Every player gets `saved` for the same tick, or `save_failed`.
    #[func]
    fn save(&mut self) -> Error {
        self.ask(|session| Ok(session.save()?))
    }

    /// After `isolated`, stops waiting for the others. The result will then be unconfirmed.
    #[func]
    fn play_on(&mut self) -> Error {
        self.ask(|session| {
            session.play_on();
            Ok(())
        })
    }

    /// Ends the replay here.
    #[func]
    fn stop_recording(&mut self) -> Error {
        self.ask(|session| Ok(session.stop_recording()?))
    }

    /// Writes what `saved` has given, so that a crash or a full disk leaves whatever was there before.
    #[func]
    fn write_save(&mut self, save: PackedByteArray, path: GString) -> Error {
        let path = system_path(&path);
        let write = || in_file(&path, Save::read(save.as_slice())?.write(&path));
        self.report(write())
    }

    /// Records a replay into a new file, from now to the end of the match. It never replaces a file.
    #[func]
    fn record(&mut self, path: GString) -> Error {
        let path = system_path(&path);
        self.ask(|session| {
            // This is usually connected to a signal, where nobody sees what it returns.
            let file = in_file(&path, File::create_new(&path));
            let recording =
                Recording::new(file.inspect_err(|error| godot_warn!("no replay: {error}"))?);
            Ok(session.record(recording).inspect_err(|_| _ = std::fs::remove_file(&path))?)
        })
    }
}

impl Quickmarch {
    fn submit_to(&mut self, seat: Option<SeatId>, command: &Variant) -> Error {
        // Few games look at what `submit` returns, and this is a mistake in the game.
        let command =
            self.codec().encode(command).inspect_err(|error| godot_error!("in a command, {error}"));
        let submit = || {
            let submitter = &self.open.as_ref().ok_or(NO_SESSION)?.submitter;
            match seat {
                Some(seat) => submitter.submit_for(seat, command?)?,
                None => submitter.submit(command?)?,
            };
            Ok(())
        };
        self.report(submit())
    }
}
