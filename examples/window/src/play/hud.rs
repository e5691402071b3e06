//! The panels round the battlefield: the standings, the chat and the commands.

use macroquad::prelude::*;
use quickmarch::SeatId;
use skirmish::{Building, BuildingKind, Order, UnitKind, World};

use super::Table;
use super::controls::{Controls, Tool};
use crate::battle::Battle;
use crate::names::Names;
use crate::ui::theme::*;
use crate::ui::{Ui, text};
use crate::view::pen::Pen;
use crate::view::scene::Scene;
use crate::view::{MINIMAP, sprites};
use crate::{chat, journal};

const KINDS: [(UnitKind, &str, char); 4] = [
    (UnitKind::Harvester, "Harvester", 'v'),
    (UnitKind::Spearman, "Spearman", 's'),
    (UnitKind::Archer, "Archer", 'a'),
    (UnitKind::Knight, "Knight", 'k'),
];

/// A button of the command bar.
struct Action {
    label: &'static str,
    key: char,
    cost: u32,
    effect: Effect,
}

enum Effect {
    Arm(Tool),
    Give(Order),
}

pub fn bottom_bar() -> Rect {
    Rect::new(MINIMAP + 20.0, screen_height() - 92.0, screen_width() - MINIMAP - 30.0, 82.0)
}

pub fn chat_area() -> Rect {
    Rect::new(bottom_bar().x, bottom_bar().y - 152.0, 460.0, 146.0)
}

pub fn standings(ui: &mut Ui, battle: &Battle, names: &Names) {
    let world = &battle.world;
    let area = Rect::new(10.0, 10.0, 210.0, 40.0 + 23.0 * world.players().count() as f32);
    ui.panel(area);
    ui.text(&text::clock(world.tick().0, world.tick_rate()), vec2(22.0, 28.0), BODY, INK);
    ui.right("units", vec2(area.right() - 12.0, 29.0), SMALL, FAINT);
    for (row, (seat, player)) in world.players().enumerate() {
        let y = 53.0 + 23.0 * row as f32;
        let is_standing = battle.standing().any(|standing| standing == seat);
        let units = if is_standing { player.population.to_string() } else { "out".into() };
        draw_circle(28.0, y, 6.0, seat_colour(seat));
        ui.text(names.seat(seat), vec2(42.0, y), SMALL, if is_standing { INK } else { FAINT });
        ui.right(&units, vec2(area.right() - 12.0, y), SMALL, INK);
    }
}

pub fn talk(ui: &mut Ui, table: &mut Table) {
    let area = chat_area();
    if ui.focus == Some(chat::HINT) {
        table.chat.draw(ui, area.offset(vec2(0.0, -38.0)), f64::INFINITY);
        let field = Rect { y: area.bottom() - 34.0, h: 34.0, ..area };
        table.chat.compose(ui, field, &table.names, &table.session);
    } else {
        table.chat.draw(ui, area, chat::LINGER_SECONDS);
    }
}

/// The gold, the selection, and what that can be told to do. It returns what it has been told.
pub fn command_bar(
    ui: &mut Ui,
    controls: &mut Controls,
    scene: &Scene,
    world: &World,
    seat: SeatId,
) -> Vec<Order> {
    let (bar, gold) = (bottom_bar(), world.summary(seat).resource);
    ui.panel(bar);
    ui.text(&gold.to_string(), bar.point() + vec2(16.0, 31.0), HEADING, GOLDEN);
    ui.text("gold", bar.point() + vec2(16.0, 56.0), SMALL, FAINT);

    let icon = |slot: f32| Pen::upright(bar.point() + vec2(116.0 + slot, 32.0), 19.0);
    let building = scene.buildings.iter().find(|it| Some(it.id) == controls.selection.building);
    let actions = if let Some(building) = building {
        for (slot, &kind) in building.queue.iter().enumerate() {
            sprites::unit(icon(slot as f32 * 40.0), kind, seat_colour(seat), 0.0);
        }
        let state = if building.is_finished() { "" } else { ", being built" };
        let caption = format!("{:?}{state}", building.kind);
        ui.text(&caption, bar.point() + vec2(104.0, 62.0), SMALL, INK);
        training(building)
    } else {
        let count =
            |kind| controls.selection.figures(scene).filter(|it| it.unit.kind == kind).count();
        let counts = KINDS.iter().map(|&(kind, ..)| (kind, count(kind)));
        for (slot, (kind, count)) in counts.filter(|&(_, count)| count > 0).enumerate() {
            let pen = icon(slot as f32 * 52.0);
            sprites::unit(pen, kind, seat_colour(seat), 0.0);
            ui.centred(&count.to_string(), pen.at + vec2(0.0, 30.0), SMALL, INK);
        }
        commands(controls, scene)
    };
    if building.is_none() && actions.is_empty() {
        let hint = "Drag to select, right-click to order. Raze every enemy building. Esc for help.";
        ui.text(hint, vec2(bar.x + 104.0, bar.center().y), BODY, FAINT);
    }

    let (mut orders, left) = (Vec::new(), bar.right() - 108.0 * actions.len() as f32 - 4.0);
    for (column, action) in actions.into_iter().enumerate() {
        let area = Rect::new(left + 108.0 * column as f32, bar.y + 12.0, 100.0, 58.0);
        if action.is_chosen(ui, area, gold) {
            match action.effect {
                Effect::Arm(tool) => {
                    journal::note(format_args!("tool {tool:?}"));
                    controls.tool = tool;
                }
                Effect::Give(order) => orders.push(order),
            }
        }
    }
    orders
}

fn training(building: &Building) -> Vec<Action> {
    let trainable = KINDS.into_iter().filter(|&(kind, ..)| building.can_train(kind));
    let action = |(kind, label, key): (UnitKind, _, _)| {
        let effect = Effect::Give(Order::Train { building: building.id, kind });
        Action { label, key, cost: kind.stats().cost, effect }
    };
    trainable.map(action).collect()
}

fn commands(controls: &Controls, scene: &Scene) -> Vec<Action> {
    let mut actions = Vec::new();
    if controls.selection.figures(scene).any(|figure| !figure.unit.kind.is_fighter()) {
        let kinds = [(BuildingKind::Barracks, "Barracks", 'b'), (BuildingKind::Base, "Base", 'n')];
        actions.extend(kinds.map(|(kind, label, key)| Action {
            label,
            key,
            cost: kind.stats().cost,
            effect: Effect::Arm(Tool::Place(kind)),
        }));
    }
    let units = controls.selection.units(scene);
    if !units.is_empty() {
        let (attack, stop) = (Effect::Arm(Tool::AttackMove), Effect::Give(Order::Stop { units }));
        actions.push(Action { label: "Attack", key: 'a', cost: 0, effect: attack });
        actions.push(Action { label: "Stop", key: 's', cost: 0, effect: stop });
    }
    actions
}

impl Action {
    fn is_chosen(&self, ui: &mut Ui, area: Rect, gold: u32) -> bool {
        let is_affordable = self.cost <= gold;
        let is_clicked = ui.button(area, "", if is_affordable { BUTTON } else { WELL });
        let key = self.key.to_ascii_uppercase();
        let (detail, colour) = match self.cost {
            0 => (key.to_string(), FAINT),
            cost => (format!("{key} · {cost} gold"), if is_affordable { GOLDEN } else { BAD }),
        };
        ui.centred(self.label, area.center() - vec2(0.0, 10.0), BODY, INK);
        ui.centred(&detail, area.center() + vec2(0.0, 13.0), SMALL, colour);
        (is_clicked || (ui.focus.is_none() && ui.input.take_letter(self.key))) && is_affordable
    }
}
