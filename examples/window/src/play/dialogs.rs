//! The menu in a match, and the result at its end.

use macroquad::prelude::*;
use quickmarch::{Finished, MatchResult, SeatId};

use super::{Leave, Table};
use crate::battle::{Battle, Command};
use crate::journal;
use crate::names::Names;
use crate::ui::theme::*;
use crate::ui::{Ui, columns};

const CONTROLS: [(&str, &str); 10] = [
    ("Click or drag", "select; with Shift, add"),
    ("Right-click", "move, attack, dig or help build"),
    ("E", "select every fighter"),
    ("A, then click", "attack all that is on the way"),
    ("Arrows, minimap, wheel", "look around; H goes home"),
    ("Enter", "chat"),
    ("P, + and -", "pause, and change the speed"),
    ("L", "latency hiding"),
    ("Tab", "the network panel"),
    ("Who beats whom", "spear > knight > archer > spear"),
];

pub fn menu(ui: &mut Ui, table: &mut Table, stays_open: &mut bool) -> Option<Leave> {
    let height = 24.0 * CONTROLS.len() as f32;
    let area = ui.notice(110.0, ("Skirmish", INK), &[], height + 52.0);
    for (row, (keys, meaning)) in CONTROLS.iter().enumerate() {
        let y = area.y + 24.0 * row as f32;
        ui.right(keys, vec2(area.x + 165.0, y), SMALL, GOLDEN);
        ui.text(meaning, vec2(area.x + 180.0, y), SMALL, INK);
    }
    let [back, resign, leave] = columns(Rect { y: area.y + height, h: 36.0, ..area });
    *stays_open = !ui.button(back, "Back", PRIMARY);
    if ui.button(resign, "Resign", BUTTON) {
        table.chat.report(table.session.submit(Command::Resign));
        *stays_open = false;
    }
    journal::status("menu", *stays_open);
    ui.button(leave, "Leave", BUTTON).then_some(Leave::Session)
}

pub fn result(
    ui: &mut Ui,
    end: &Finished,
    battle: &Battle,
    own_seat: SeatId,
    names: &Names,
    leave: Leave,
) -> Option<Leave> {
    let winner = battle.winner();
    let holder = format!("{} holds the island.", winner.map_or("Nobody", |seat| names.seat(seat)));
    let (heading, outcome) = match end.result {
        MatchResult::Void => (("No result", BAD), "The players' games went apart.".into()),
        _ if winner == Some(own_seat) => (("Victory", GOLDEN), holder),
        _ => (("Defeat", BAD), holder),
    };
    let agreement = if end.agreed { "Confirmed" } else { "Not confirmed" };
    let body = [outcome, format!("{agreement}: tick {}, {}", end.tick, end.checksum)];
    let [_, button, _] = columns(ui.notice(160.0, heading, &body, 52.0));
    ui.button(button, "Continue", PRIMARY).then_some(leave)
}

pub fn out(ui: &mut Ui) {
    let body = ["Watch the others, or press Esc to leave.".into()];
    ui.notice(screen_height() - 200.0, ("You are out", BAD), &body, 0.0);
}
