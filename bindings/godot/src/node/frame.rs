//! What the node does once a frame: it runs the ticks that are due, and turns events into signals.

use std::rc::Rc;

use godot::global::Error;
use godot::prelude::*;
use quickmarch::{
    Diagnosis, DropReason, Event, GameError, JoinError, LobbyChange, LobbyEvent, NetworkEvent,
    Occupant, SessionError,
};

use super::results::describe_end;
use super::{NO_SESSION, Open, Quickmarch};
use crate::game::Rules;
use crate::lobby::QuickmarchSetup;
use crate::values::{self, name_of, peer_or_none, system_path, text};

#[godot_api(secondary)]
impl Quickmarch {
    /// Without `auto_load`: calls the game's `_load`, after `loading`. No tick runs until every player has loaded.
    #[func]
    fn load_match(&mut self) -> Error {
        let Some(setup) = self.setup.take() else {
            return self.report(Err("no match is waiting to be loaded".into()));
        };
        let loaded = self.with_game(|open, rules| {
            // The session takes the first checksum, meets the same fault, and ends with it.
            rules.fault = rules.load(setup).err().map(|fault| fault.to_string());
            open.with(|session| Ok(session.loaded(rules)?))
        });
        self.report(loaded)
    }
}

impl Quickmarch {
    /// Lets scripts call the node meanwhile.
    fn with_game(
        &mut self,
        act: impl FnOnce(&Open, &mut Rules) -> Result<(), GameError>,
    ) -> Result<(), GameError> {
        let open = self.open.clone().ok_or(NO_SESSION)?;
        let mut rules = Rules::new(self.game.clone().ok_or("`game` is not set")?, &open.version);
        self.own_peer = self.look(|session| session.own_id()).flatten();
        let _unbound = self.base_mut();
        act(&open, &mut rules)
    }

    pub(super) fn run_frame(&mut self) {
        self.poll_search();
        let Some(open) = self.open.clone() else { return };
        // A failure comes as an event too.
        _ = self
            .with_game(|open, rules| open.with(|session| Ok(session.advance(rules).map(drop)?)));
        let Some(events) = self.look(|session| session.events()) else { return };
        for event in events {
            self.on_event(event);
            if !self.open.as_ref().is_some_and(|now| Rc::ptr_eq(now, &open)) {
                return;
            }
        }
        if self.stays_ready {
            self.get_ready();
        }
    }

    fn poll_search(&mut self) {
        let Some(found) = self.search.as_mut().and_then(|search| search.poll()) else { return };
        self.search = None;
        match found {
            Ok(session) => self.adopt(session),
            Err(error) => self.emit("ended", vslice![name_of(&error), text(error)]),
        }
    }

    /// Each of these calls fails only if the match has just begun to load.
    fn get_ready(&self) {
        self.look(|session| {
            let (lobby, own_id) = session.lobby().zip(session.own_id())?;
            if session.local_address().is_none() {
                for seat in lobby.seats().iter().filter(|seat| seat.occupant() == Occupant::Open) {
                    _ = session.change_lobby(LobbyChange::Seat(seat.id(), Occupant::Closed));
                }
            }
            (!lobby.member(own_id)?.is_ready()).then(|| session.set_ready(true))
        });
    }

    fn emit(&mut self, signal: &str, arguments: &[Variant]) {
        self.base_mut().emit_signal(signal, arguments);
    }

    pub(super) fn on_event(&mut self, event: Event) {
        self.keep_ticket(&event);
        match event {
            Event::Lobby(event) => self.on_lobby_event(event),
            Event::Network(NetworkEvent::RoomOpened) => {
                let code = self.look(|session| session.room_code()).flatten().map(text);
                self.emit("room_opened", vslice![code.unwrap_or_default()]);
            }
            Event::Network(news) => self.emit("network_news", vslice![text(news)]),
            Event::Loading(setup) => {
                let shown = QuickmarchSetup::of(&setup, self.codec());
                (self.setup, self.own_seat, self.stays_ready) =
                    (Some(shown.clone()), setup.own_seat(), false);
                self.emit("loading", vslice![shown]);
                if self.auto_load {
                    self.load_match();
                }
            }
            Event::Started => self.emit("started", &[]),
            Event::Pace(pace) => self.emit(
                "pace_changed",
                vslice![peer_or_none(pace.paused_by), pace.speed.as_percent()],
            ),
            Event::Denied(_) => self.emit("denied", &[]),
            Event::Message { from, message, .. } => {
                self.emit("message_received", vslice![from.0, self.codec().read_payload(&message)]);
            }
            Event::SaveDownload { received, total, .. }
            | Event::Snapshot { received, total, .. } => {
                self.emit("downloading", vslice![received as i64, total as i64]);
            }
            Event::Waiting(awaited) => {
                let described = awaited.iter().map(|it| {
                    let goes_on_in = it.dropped_in.map_or(-1, |span| span.as_millis() as i64);
                    vdict! { "peer" => it.peer.0, "reason" => &name_of(it.reason), "goes_on_in_ms" => goes_on_in }
                });
                self.emit("waiting", vslice![described.collect::<Array<VarDictionary>>()]);
            }
            Event::WaitOver => self.emit("wait_over", &[]),
            Event::Trailing { peer, reason, .. } => {
                self.emit("trailing", vslice![peer.0, name_of(reason)])
            }
            Event::InStep { peer, .. } => self.emit("in_step", vslice![peer.0]),
            Event::Desync(desync) => self.emit("desynced", vslice![desync.tick.0]),
            Event::Diagnosed(diagnosis) => {
                godot_warn!("desync on {diagnosis}");
                self.emit("diagnosed", vslice![describe_diagnosis(&diagnosis)]);
            }
            Event::Repaired(repair) => self.emit("repaired", vslice![repair.peer.0]),
            Event::Restored { tick, .. } => self.emit("restored", vslice![tick.0]),
            Event::Saved(save) => {
                self.emit("saved", vslice![PackedByteArray::from(save.to_bytes()), save.tick().0])
            }
            Event::SaveFailed(error) => self.emit("save_failed", vslice![text(error)]),
            Event::Recorded => self.emit("recorded", &[]),
            Event::RecordingFailed(error) => self.emit("recording_failed", vslice![text(error)]),
            Event::Finished(end) => {
                self.emit(
                    "finished",
                    vslice![describe_end(end.result, end.tick, end.checksum, &end.confirmed_by)],
                );
            }
            Event::Signed(result) => {
                self.emit("signed", vslice![PackedByteArray::from(result.to_bytes())])
            }
            Event::FinishedElsewhere(end) => {
                self.emit(
                    "finished_elsewhere",
                    vslice![describe_end(end.result, end.tick, end.checksum, &end.confirmed_by)],
                );
            }
            Event::Isolated => self.emit("isolated", &[]),
            Event::PlayingOn => self.emit("playing_on", &[]),
            Event::QuorumRestored => self.emit("quorum_restored", &[]),
            Event::Rejoining => self.emit("rejoining", &[]),
            Event::Rejoined { tick, .. } => self.emit("rejoined", vslice![tick.0]),
            Event::Missed => self.emit("missed", &[]),
            Event::Aborted { reason, .. } => self.emit("aborted", vslice![name_of(reason)]),
            Event::Ended(error) => {
                if matches!(error, SessionError::Game(_) | SessionError::BadSnapshot) {
                    godot_error!("{error}");
                }
                let reason = if let SessionError::Join(refusal) = &error {
                    name_of(refusal)
                } else {
                    name_of(&error)
                };
                self.emit("ended", vslice![reason, text(error)]);
            }
            _ => {}
        }
    }

    fn on_lobby_event(&mut self, event: LobbyEvent) {
        match event {
            LobbyEvent::Changed => self.emit("lobby_changed", &[]),
            LobbyEvent::Departed { peer, reason, .. } => {
                self.emit("peer_departed", vslice![peer.0, name_of(reason)])
            }
            LobbyEvent::HostChanged { host, .. } => self.emit("host_changed", vslice![host.0]),
            LobbyEvent::JoinRequest { request, name, identity, credentials, spectates, .. } => {
                let joiner = vdict! {
                    "name" => &text(name),
                    "identity" => &identity.map(text).unwrap_or_default(),
                    "credentials" => &self.codec().read_payload(&credentials),
                    "spectates" => spectates,
                };
                self.emit("join_requested", vslice![request.0.cast_signed(), joiner]);
            }
            LobbyEvent::Vetoed { reason, .. } => self.emit("vetoed", vslice![text(reason)]),
            _ => {}
        }
    }

    fn keep_ticket(&mut self, event: &Event) {
        if self.ticket_path.is_empty() {
            return;
        }
        let path = system_path(&self.ticket_path);
        match event {
            Event::Ticket(ticket) => {
                let written = ticket.write(&path);
                self.has_ticket |= written.is_ok();
                _ = written.inspect_err(|error| godot_error!("cannot write {path:?}: {error}"))
            }
            // If nobody has answered, the fault may be this player's line, and the ticket stays.
            Event::Finished(_)
            | Event::FinishedElsewhere(_)
            | Event::Missed
            | Event::Ended(
                SessionError::Join(JoinError::MatchOver | JoinError::Barred { .. })
                | SessionError::Removed(DropReason::Kicked | DropReason::Ejected),
            ) if std::mem::take(&mut self.has_ticket) => _ = std::fs::remove_file(&path),
            _ => {}
        }
    }
}

fn describe_diagnosis(diagnosis: &Diagnosis) -> VarDictionary {
    let report = diagnosis.report.as_ref().map(|report| report.to_bytes());
    vdict! {
        "text" => &text(diagnosis),
        "tick" => diagnosis.tick.0,
        "minority" => &values::peers(&diagnosis.minority),
        "majority" => &values::peers(&diagnosis.majority),
        "paths" => &diagnosis.differences.iter().map(|it| text(&it.path)).collect::<PackedStringArray>(),
        "report" => &PackedByteArray::from(report.unwrap_or_default()),
    }
}
