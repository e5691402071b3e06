//! A session from its opening to its end: its events, and whether it shows the lobby or a match.

use quickmarch::{Event, LobbyEvent};

use super::{Exit, lobby};
use crate::battle::Session;
use crate::chat::Chat;
use crate::names::Names;
use crate::options::{Options, Start};
use crate::play::{Leave, Match, Table};
use crate::ui::Ui;

pub struct Party {
    table: Table,
    current: Option<Match>,
    /// What kind of lobby this is, or how to get into it.
    about: String,
}

impl Party {
    pub fn new(session: Session, start: &Start) -> Self {
        let address = session.local_address().and_then(|address| address.as_udp());
        let about = match (start, session.room_code(), address) {
            (Start::Bots, ..) => "Offline".into(),
            (Start::DuelHost(lag) | Start::DuelGuest { lag, .. }, ..) => {
                format!("{} ms of lag each way", lag.as_millis())
            }
            (_, Some(code), _) => format!("Room code {code}"),
            (Start::Host(_), _, Some(address)) if address.ip().is_unspecified() => {
                format!("Hosting on port {}", address.port())
            }
            (Start::Host(_), _, Some(address)) => format!("Hosting at {address}"),
            _ => String::new(),
        };
        let table = Table {
            names: session.lobby().as_ref().map(Names::of).unwrap_or_default(),
            session,
            chat: Chat::default(),
            is_offline: *start == Start::Bots,
            is_duel: matches!(start, Start::DuelHost(_) | Start::DuelGuest { .. }),
        };
        Self { table, current: None, about }
    }

    pub fn frame(&mut self, ui: &mut Ui, options: &mut Options) -> Option<Exit> {
        for event in self.table.session.events() {
            if let Some(exit) = self.on_event(event, ui, options) {
                return Some(exit);
            }
        }
        let Some(current) = &mut self.current else {
            return lobby::frame(ui, &mut self.table, &mut options.name, &self.about);
        };
        match current.frame(ui, &mut self.table)? {
            Leave::Match => self.current = None,
            Leave::Session => return Some(Exit(None)),
        }
        None
    }

    pub fn close(self) {
        self.table.session.close();
    }

    fn on_event(&mut self, event: Event, ui: &mut Ui, options: &Options) -> Option<Exit> {
        let Table { session, names, chat, is_offline, is_duel } = &mut self.table;
        let keeps_ticket = !*is_offline && !*is_duel;
        if keeps_ticket && matches!(event, Event::Finished(_) | Event::Missed) {
            _ = std::fs::remove_file(options.ticket_file());
        }
        match event {
            Event::Ticket(ticket) if keeps_ticket => {
                chat.report(
                    std::fs::create_dir_all(&options.replays)
                        .and_then(|()| ticket.write(options.ticket_file())),
                );
            }
            Event::Lobby(LobbyEvent::Changed) => names.learn(&session.lobby()?),
            Event::Lobby(LobbyEvent::Departed { peer, reason, .. }) => {
                chat.announce(format_args!("{} {reason}", names.peer(peer)));
            }
            Event::Lobby(LobbyEvent::HostChanged { host, .. }) => {
                chat.announce(format_args!("{} is the host now", names.peer(host)));
            }
            Event::Lobby(LobbyEvent::Vetoed { reason, .. }) => chat.announce(reason),
            Event::Trailing { peer, reason, .. } => {
                chat.announce(format_args!("{} {reason}, and trails", names.peer(peer)))
            }
            Event::InStep { peer, .. } => {
                chat.announce(format_args!("{} is in step again", names.peer(peer)))
            }
            Event::Network(news) => chat.announce(news),
            Event::Message { from, message, .. } => {
                chat.hear(from, &message.decode::<String>().ok()?, names, session);
            }
            Event::Loading(setup) => {
                names.learn(setup.lobby());
                ui.focus = None;
                self.current = Some(Match::load(&setup, &mut self.table, &options.replays));
            }
            Event::Aborted { reason, .. } => {
                chat.announce(format_args!("No match: the host {reason}"));
                self.current = None;
            }
            Event::Missed => {
                chat.announce("The match has ended without you");
                self.current = None;
            }
            Event::RecordingFailed(error) => chat.announce(format_args!("No replay: {error}")),
            Event::Ended(error) => match &mut self.current {
                // A result stays on the screen, even if the host has left since.
                Some(current) if current.is_over() => current.on_session_ended(),
                _ => return Some(Exit(Some(error.to_string()))),
            },
            event => self.current.as_mut()?.on_event(event, &mut self.table),
        }
        None
    }
}
