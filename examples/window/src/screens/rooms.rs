//! The list of public matches, and the search for a quick one.

use macroquad::prelude::*;
use quickmarch::listing::{Browser, Room};

use super::menu::{backdrop, row};
use crate::journal;
use crate::net::{self, Opened, QuickMatch};
use crate::options::Options;
use crate::ui::text;
use crate::ui::theme::*;
use crate::ui::{Ui, columns};

const ROOMS_PER_PAGE: usize = 6;

pub struct RoomList {
    browser: Browser,
    search: Option<QuickMatch>,
    page: usize,
}

#[allow(clippy::large_enum_variant, reason = "it lasts for one call")]
pub enum Choice {
    Back,
    Play(Opened),
}

impl RoomList {
    pub fn open(options: &Options) -> Result<Self, String> {
        let browser = net::browse(options).map_err(|error| error.to_string())?;
        journal::status("screen", "rooms");
        Ok(Self { browser, search: None, page: 0 })
    }

    pub fn frame(&mut self, ui: &mut Ui, options: &Options) -> Option<Choice> {
        let [left, right] = backdrop(ui);
        let room = self.list(ui, left);
        let choice = self.buttons(ui, right, options);
        room.map(|room| Choice::Play(net::join_listed(&room, options))).or(choice)
    }

    /// Returns the room that was clicked.
    fn list(&mut self, ui: &mut Ui, panel: Rect) -> Option<Room> {
        ui.text("Public matches", vec2(panel.x + 20.0, panel.y + 30.0), HEADING, INK);
        let own_code = self.search.as_ref().map(QuickMatch::own_room_code);
        let rooms: Vec<_> = match self.browser.rooms() {
            None => return notice(ui, panel, "Asking the room server...", FAINT),
            Some(Err(error)) => return notice(ui, panel, &error.to_string(), BAD),
            Some(Ok(rooms)) => rooms.iter().filter(|room| Some(&room.code) != own_code).collect(),
        };
        if rooms.is_empty() {
            return notice(ui, panel, "Nobody is waiting for players.", FAINT);
        }
        journal::status("rooms", rooms.len());
        let pages = rooms.len().div_ceil(ROOMS_PER_PAGE);
        if pages > 1 {
            let [previous, label, next] = columns(row(panel, 6));
            self.page += usize::from(ui.button(next, "Next", BUTTON));
            self.page += usize::from(ui.button(previous, "Previous", BUTTON)) * (pages - 1);
            let place = format!("{} of {pages}", self.page % pages + 1);
            ui.centred(&place, label.center(), BODY, FAINT);
        }
        self.page %= pages;

        let mut clicked = None;
        let shown = rooms.into_iter().skip(self.page * ROOMS_PER_PAGE).take(ROOMS_PER_PAGE);
        for (index, room) in (0..).zip(shown) {
            let area = row(panel, index);
            if ui.button(area, "", BUTTON) {
                clicked = Some(room.clone());
            }
            let lock = if room.has_password { "Password, " } else { "" };
            let seats = format!("{lock}{} of {}", room.players, room.seats);
            let y = area.center().y;
            ui.text(&text::name(&room.host_name), vec2(area.x + 12.0, y), BODY, INK);
            ui.right(&seats, vec2(area.right() - 12.0, y), SMALL, FAINT);
        }
        clicked
    }

    fn buttons(&mut self, ui: &mut Ui, panel: Rect, options: &Options) -> Option<Choice> {
        ui.text("Play", vec2(panel.x + 20.0, panel.y + 30.0), HEADING, INK);
        if let Some(search) = &mut self.search {
            if let Some(found) = search.poll() {
                return Some(Choice::Play(found.map_err(Into::into)));
            }
            let status =
                if search.is_hosting() { "Waiting for an opponent..." } else { "Searching..." };
            ui.centred(status, row(panel, 1).center(), BODY, GOLDEN);
            if ui.button(row(panel, 0), "Stop searching", BUTTON) {
                self.search = None;
            }
        } else if ui.button(row(panel, 0), "Quick match", PRIMARY) {
            match net::quick_match(options) {
                Ok(search) => self.search = Some(search),
                Err(error) => return Some(Choice::Play(Err(error.into()))),
            }
        } else if ui.button(row(panel, 1), "Host a public match", PRIMARY) {
            return Some(Choice::Play(net::host_public(options)));
        }
        ui.button(row(panel, 6), "Back", BUTTON).then_some(Choice::Back)
    }
}

/// Stands in the place of the rooms, so none is clicked.
fn notice(ui: &Ui, panel: Rect, text: &str, colour: Color) -> Option<Room> {
    journal::status("rooms", text);
    for (index, line) in ui.wrap(text, panel.w - 40.0, BODY).iter().enumerate() {
        ui.centred(line, panel.center() + vec2(0.0, index as f32 * 23.0), BODY, colour);
    }
    None
}
