//! The seats, the settings and the talk before a match.

use macroquad::prelude::*;
use quickmarch::{Lobby, LobbyChange, Member, Occupant, Payload, PeerId, Seat};

use super::Exit;
use super::menu::{backdrop, row};
use crate::battle::{ARMIES, starting_army};
use crate::play::Table;
use crate::ui::text::{self, MAX_NAME};
use crate::ui::theme::*;
use crate::ui::{Edit, Field, Ui, columns, rounded};
use crate::{chat, journal};

pub fn frame(ui: &mut Ui, table: &mut Table, name: &mut String, about: &str) -> Option<Exit> {
    let [left, right] = backdrop(ui);
    let [leave, ready] = columns(row(left, 6));
    match table.session.lobby().zip(table.session.own_id()) {
        Some((lobby, own)) => {
            journal::status("screen", "lobby");
            journal::status("members", roll_call(&lobby));
            ui.text("Lobby", vec2(left.x + 20.0, left.y + 30.0), HEADING, INK);
            ui.right(about, vec2(left.right() - 20.0, left.y + 32.0), BODY, GOLDEN);
            settings(ui, table, &lobby, own, name, left);
            ready_button(ui, table, &lobby, own, ready);
            talk(ui, table, right);
        }
        None => ui.centred("Calling the host...", left.center(), HEADING, INK),
    }
    ui.button(leave, "Leave", BUTTON).then_some(Exit(None))
}

fn roll_call(lobby: &Lobby) -> String {
    let entry = |member: &Member| format!("{}:{}", member.name(), member.is_ready());
    lobby.members().iter().map(entry).collect::<Vec<_>>().join(" ")
}

fn settings(
    ui: &mut Ui,
    table: &mut Table,
    lobby: &Lobby,
    own: PeerId,
    name: &mut String,
    panel: Rect,
) {
    let is_host = lobby.host() == own;
    let mut changes = Vec::new();
    for (index, seat) in (0..4).zip(lobby.seats()) {
        let area = row(panel, index);
        draw_seat(ui, table, lobby, seat, area);
        let (label, next) = match seat.occupant() {
            Occupant::Closed if table.is_offline => ("Add a bot", Occupant::Ai(own)),
            Occupant::Closed => ("Open", Occupant::Open),
            Occupant::Open => ("Add a bot", Occupant::Ai(own)),
            Occupant::Ai(_) => ("Close", Occupant::Closed),
            _ => continue,
        };
        let button = Rect::new(area.right() - 104.0, area.y + 4.0, 100.0, 30.0);
        if is_host && ui.button(button, label, BUTTON) {
            changes.push(LobbyChange::Seat(seat.id(), next));
        }
    }

    let army = starting_army(lobby);
    let label = format!("Starting army: {army}");
    if !is_host {
        ui.centred(&label, row(panel, 4).center(), BODY, FAINT);
    } else if ui.button(row(panel, 4), &label, BUTTON) {
        let next = ARMIES.into_iter().find(|&size| size > army).unwrap_or(ARMIES[0]);
        changes.extend(Payload::new(&next).map(LobbyChange::MatchSettings));
    }

    let area = row(panel, 5);
    ui.text("Your name", vec2(area.x, area.center().y), BODY, FAINT);
    let area = Rect { x: area.x + 100.0, w: area.w - 100.0, ..area };
    if ui.field(area, Field { hint: "Nameless", text: name, limit: MAX_NAME })
        == Some(Edit::Changed)
    {
        changes.push(LobbyChange::Name(text::name(name)));
    }
    for change in changes {
        table.chat.report(table.session.change_lobby(change));
    }
}

fn draw_seat(ui: &Ui, table: &Table, lobby: &Lobby, seat: &Seat, area: Rect) {
    let y = area.center().y;
    let (label, colour, swatch) = match seat.occupant() {
        Occupant::Open => ("Waiting for a player...", FAINT, 0.5),
        Occupant::Closed => ("Closed", shade(FAINT, 0.6), 0.25),
        _ => (table.names.seat(seat.id()), INK, 1.0),
    };
    rounded(area, 7.0, WELL);
    draw_circle(area.x + 20.0, y, 9.0, seat_colour(seat.id()).with_alpha(swatch));
    ui.text(label, vec2(area.x + 40.0, y), BODY, colour);
    if let Occupant::Player(peer) = seat.occupant() {
        let is_ready = lobby.member(peer).is_some_and(Member::is_ready);
        let (status, colour) = if is_ready { ("Ready", GOOD) } else { ("Not ready", FAINT) };
        ui.right(status, vec2(area.right() - 12.0, y), BODY, colour);
        if let Some(link) = table.session.stats().links.iter().find(|link| link.peer == peer) {
            let ping = format!("{} ms", link.round_trip.as_millis());
            ui.right(&ping, vec2(area.right() - 104.0, y), SMALL, FAINT);
        }
    }
}

fn ready_button(ui: &mut Ui, table: &mut Table, lobby: &Lobby, own: PeerId, area: Rect) {
    let is_ready = lobby.member(own).is_some_and(Member::is_ready);
    let (label, colour) = if is_ready { ("Not ready", BUTTON) } else { ("Ready", PRIMARY) };
    if lobby.seats().iter().filter(|seat| seat.occupant() != Occupant::Closed).count() < 2 {
        ui.centred("It takes two", area.center(), BODY, FAINT);
    } else if ui.button(area, label, colour) {
        table.chat.report(table.session.set_ready(!is_ready));
    }
}

fn talk(ui: &mut Ui, table: &mut Table, panel: Rect) {
    ui.text("Chat", vec2(panel.x + 20.0, panel.y + 30.0), HEADING, INK);
    table.chat.draw(ui, Rect { h: 278.0, ..row(panel, 0) }, f64::INFINITY);
    if ui.focus.is_none() && ui.input.take_key(KeyCode::Enter) {
        ui.focus = Some(chat::HINT);
    }
    table.chat.compose(ui, row(panel, 6), &table.names, &table.session);
}
