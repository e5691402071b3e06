//! The mouse on the battlefield.

use macroquad::prelude::*;
use quickmarch::SeatId;
use skirmish::{BuildingKind, Order, World};

use crate::journal;
use crate::selection::Selection;
use crate::ui::Ui;
use crate::ui::input::{Gesture, pointer};
use crate::ui::theme::{BAD, GOOD, INK};
use crate::view::camera::{Camera, to_fixed};
use crate::view::pen::Pen;
use crate::view::scene::Scene;
use crate::view::{View, sprites};

/// A drag of fewer pixels is a click.
const CLICK_SLACK: f32 = 5.0;

/// What the left button does next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Select,
    /// It is held, and has been since it was on this ground.
    Box(Vec2),
    AttackMove,
    Place(BuildingKind),
}

pub struct Controls {
    seat: SeatId,
    pub selection: Selection,
    pub tool: Tool,
}

impl Controls {
    pub fn new(seat: SeatId) -> Self {
        Self { seat, selection: Selection::default(), tool: Tool::Select }
    }

    pub fn read(&mut self, ui: &mut Ui, view: &View, scene: &Scene, world: &World) -> Vec<Order> {
        let Some(gesture) = ui.input.gesture else { return Vec::new() };
        let ground = match gesture {
            Gesture::Press(pixel) | Gesture::RightClick(pixel) => view.ground_at(pixel, ui),
            _ => None,
        };
        let mut orders = Vec::new();
        match (gesture, ground, self.tool) {
            (Gesture::Press(_), Some(at), Tool::AttackMove) => {
                let units = self.selection.units(scene);
                orders.push(Order::AttackMove { units, to: to_fixed(at) });
            }
            (Gesture::Press(_), Some(at), Tool::Place(kind)) => {
                let (units, at) = (self.selection.units(scene), to_fixed(at));
                if !world.has_room_for(kind, at) {
                    return orders;
                }
                let is_harvester = |id: &_| world.unit(*id).is_some_and(|it| !it.kind.is_fighter());
                let units = units.into_iter().filter(is_harvester).collect();
                orders.push(Order::Build { units, kind, at });
            }
            (Gesture::Press(_), Some(at), _) => {
                self.tool = Tool::Box(at);
                return orders;
            }
            (Gesture::Release(to), _, Tool::Box(from)) => {
                self.select(view.camera.pixel(from), to, &view.camera, scene, world);
            }
            (Gesture::RightClick(_), Some(at), Tool::Select) => {
                orders = self.selection.orders_at(scene, world, self.seat, at);
            }
            (Gesture::Typed('e' | 'E'), ..) if ui.focus.is_none() => {
                self.selection = Selection::default();
                self.selection.add_units(scene, self.seat, |it| it.unit.kind.is_fighter());
            }
            (Gesture::RightClick(_) | Gesture::Key(KeyCode::Escape), _, tool)
                if tool != Tool::Select => {}
            _ => return orders,
        }
        (self.tool, ui.input.gesture) = (Tool::Select, None);
        orders
    }

    fn select(&mut self, from: Vec2, to: Vec2, camera: &Camera, scene: &Scene, world: &World) {
        if !is_key_down(KeyCode::LeftShift) && !is_key_down(KeyCode::RightShift) {
            self.selection = Selection::default();
        }
        if from.distance(to) < CLICK_SLACK {
            self.selection.pick(scene, world, self.seat, camera.ground(to));
        } else {
            let area = spanning(from, to);
            self.selection.add_units(scene, self.seat, |it| area.contains(camera.pixel(it.at)));
        }
        let (units, building) = (self.selection.units(scene), self.selection.building);
        journal::note(format_args!("selected {} building={}", units.len(), building.is_some()));
    }

    pub fn draw(&self, camera: &Camera, world: &World) {
        let pen = Pen::upright(pointer(), camera.zoom);
        match self.tool {
            Tool::Select => {}
            Tool::Box(from) => {
                let Rect { x, y, w, h } = spanning(camera.pixel(from), pointer());
                draw_rectangle(x, y, w, h, INK.with_alpha(0.15));
                draw_rectangle_lines(x, y, w, h, 2.0, INK);
            }
            Tool::AttackMove => pen.ring(0.7, 0.16, BAD),
            Tool::Place(kind) => {
                let fits = world.has_room_for(kind, to_fixed(camera.ground(pointer())));
                let colour = if fits { GOOD } else { BAD };
                sprites::building(pen, kind, colour);
                pen.disc((0.0, 0.0), sprites::radius(kind) + 0.3, colour.with_alpha(0.45));
            }
        }
    }
}

fn spanning(a: Vec2, b: Vec2) -> Rect {
    let (corner, size) = (a.min(b), (a - b).abs());
    Rect::new(corner.x, corner.y, size.x, size.y)
}
