//! The screens, and the ways from one to another.

mod lobby;
mod menu;
mod party;
mod rooms;
mod viewer;

use menu::Menu;
use party::Party;
use rooms::{Choice, RoomList};
use viewer::Viewer;

use crate::options::{Options, Start};
use crate::ui::Ui;
use crate::{journal, net};

/// Back to the menu, which shows what went wrong if anything did.
pub struct Exit(pub Option<String>);

pub struct Screens {
    options: Options,
    menu: Menu,
    current: Screen,
}

enum Screen {
    Menu,
    Party(Box<Party>),
    Rooms(Box<RoomList>),
    Viewer(Box<Viewer>),
}

impl Screens {
    pub fn new(start: Start, options: Options) -> Self {
        let mut screens = Self { menu: Menu::new(&start), options, current: Screen::Menu };
        screens.open(start);
        screens
    }

    pub fn frame(&mut self, ui: &mut Ui) {
        let exit = match &mut self.current {
            Screen::Menu => {
                if let Some(start) = self.menu.frame(ui, &mut self.options) {
                    self.open(start);
                }
                None
            }
            Screen::Party(party) => party.frame(ui, &mut self.options),
            Screen::Rooms(rooms) => match rooms.frame(ui, &self.options) {
                None => None,
                Some(Choice::Back) => Some(Exit(None)),
                Some(Choice::Play(Err(error))) => Some(Exit(Some(error.to_string()))),
                Some(Choice::Play(Ok(session))) => {
                    self.current = Screen::Party(Box::new(Party::new(session, &Start::Rooms)));
                    None
                }
            },
            Screen::Viewer(viewer) => viewer.frame(ui),
        };
        if let Some(Exit(problem)) = exit {
            ui.focus = None;
            self.close();
            self.show_menu(problem);
        }
    }

    /// Says goodbye to the other players, and finishes the replay.
    pub fn close(&mut self) {
        if let Screen::Party(party) = std::mem::replace(&mut self.current, Screen::Menu) {
            party.close();
        }
    }

    fn open(&mut self, start: Start) {
        let options = &self.options;
        let party = |opened: net::Opened| match opened {
            Ok(session) => Ok(Screen::Party(Box::new(Party::new(session, &start)))),
            Err(error) => Err(error.to_string()),
        };
        let screen = match &start {
            Start::Menu => return self.show_menu(None),
            Start::Bots => party(net::bots(options)),
            Start::Host(listen) => party(net::host(listen, options)),
            Start::Join(host) => party(net::join(host, options)),
            Start::Rooms => RoomList::open(options).map(Box::new).map(Screen::Rooms),
            Start::Rejoin => party(net::rejoin(options)),
            Start::DuelHost(lag) => party(net::host_duel(*lag, options)),
            Start::DuelGuest { lag, host_port } => party(net::join_duel(*lag, *host_port, options)),
            Start::Replay(path) => Viewer::open(path).map(Box::new).map(Screen::Viewer),
        };
        match screen {
            Ok(screen) => self.current = screen,
            Err(problem) => self.show_menu(Some(problem)),
        }
    }

    fn show_menu(&mut self, problem: Option<String>) {
        journal::status("screen", "menu");
        problem.iter().for_each(|problem| journal::note(format_args!("problem {problem:?}")));
        self.menu.enter(problem, &self.options);
    }
}
