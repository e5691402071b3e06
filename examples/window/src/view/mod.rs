//! The battlefield and its minimap, for a match or a replay.

mod actors;
pub mod camera;
pub mod pen;
pub mod scene;
pub mod sprites;
mod terrain;

use actors::Actors;
use camera::{Camera, to_float};
use macroquad::prelude::*;
use pen::Pen;
use quickmarch::SeatId;
use scene::Scene;
use skirmish::{Map, World};
use terrain::{ROCK, Terrain};

use crate::selection::Selection;
use crate::ui::input::pointer;
use crate::ui::theme::{GOLDEN, GRASS, INK, seat_colour, shade};
use crate::ui::{Ui, inset, screen};

pub const MINIMAP: f32 = 150.0;
const PAN_PIXELS_A_SECOND: f32 = 800.0;

pub struct View {
    pub camera: Camera,
    home: Vec2,
    radius: f32,
    terrain: Terrain,
    actors: Actors,
    last_pointer: Vec2,
    drags_minimap: bool,
}

impl View {
    pub fn new(world: &World, seat: Option<SeatId>) -> Self {
        let place = world.players().position(|(player, _)| Some(player) == seat).unwrap_or(0);
        let camera =
            Camera::at_home(world.map().base_sites().nth(place).map_or(Vec2::ZERO, to_float));
        Self {
            camera,
            home: camera.focus,
            radius: world.map().arena().radius.to_num(),
            terrain: Terrain::new(world.map()),
            actors: Actors::default(),
            last_pointer: Vec2::ZERO,
            drags_minimap: false,
        }
    }

    /// After a jump in time, the units that are missing have not just fallen.
    pub fn cut(&mut self) {
        self.actors = Actors::default();
    }

    pub fn steer(&mut self, ui: &mut Ui) {
        self.camera.origin = screen() / 2.0;
        let axis = |less, more| f32::from(is_key_down(more)) - f32::from(is_key_down(less));
        let arrows = vec2(axis(KeyCode::Left, KeyCode::Right), axis(KeyCode::Up, KeyCode::Down));
        self.camera.pan(arrows * PAN_PIXELS_A_SECOND * get_frame_time().min(0.1));
        let moved = pointer() - std::mem::replace(&mut self.last_pointer, pointer());
        if is_mouse_button_down(MouseButton::Middle) {
            self.camera.pan(-moved);
        }
        if mouse_wheel().1 != 0.0 {
            self.camera.zoom_at(pointer(), 1.12_f32.powf(mouse_wheel().1.signum()));
        }
        if ui.focus.is_none() && ui.input.take_letter('h') {
            self.camera.focus = self.home;
        }
        self.camera.focus = self.camera.focus.clamp_length_max(self.radius);
    }

    /// Lets a press on the minimap move the camera, and so keeps it from giving an order.
    pub fn follow_minimap(&mut self, ui: &mut Ui) {
        if ui.input.take_press(minimap_area()) || self.drags_minimap {
            self.camera.focus = self.overview().ground(pointer()).clamp_length_max(self.radius);
            self.drags_minimap = is_mouse_button_down(MouseButton::Left);
        }
    }

    /// The ground that a pixel shows, also in the minimap.
    pub fn ground_at(&self, pixel: Vec2, ui: &Ui) -> Option<Vec2> {
        if minimap_area().contains(pixel) {
            return Some(self.overview().ground(pixel));
        }
        (!ui.covers(pixel)).then(|| self.camera.ground(pixel))
    }

    pub fn draw(&mut self, map: &Map, scene: &Scene, selection: &Selection) {
        self.camera.origin = screen() / 2.0;
        self.terrain.draw(map, &self.camera);
        self.actors.draw(scene, &self.camera, selection);
    }

    pub fn draw_minimap(&self, map: &Map, scene: &Scene, ui: &mut Ui) {
        let (area, overview) = (minimap_area(), self.overview());
        let dot = |ground, radius: f32, colour| {
            let radius = (radius * overview.zoom).max(1.6);
            Pen::upright(overview.pixel(ground), 1.0).disc((0.0, 0.0), radius, colour);
        };
        ui.panel(area);
        dot(Vec2::ZERO, self.radius, shade(GRASS, 0.62));
        for rock in map.rocks() {
            dot(to_float(rock.centre), rock.radius.to_num(), ROCK);
        }
        for (_, field) in map.fields().filter(|(_, field)| field.stock > 0) {
            dot(to_float(field.position), 1.5, GOLDEN);
        }
        for it in &scene.buildings {
            dot(to_float(it.position), sprites::radius(it.kind) + 1.0, seat_colour(it.owner));
        }
        for figure in &scene.figures {
            dot(figure.at, 0.0, seat_colour(figure.unit.owner));
        }
        for marker in &scene.markers {
            dot(marker.at, 2.0, INK);
        }
        let [from, to] = [Vec2::ZERO, screen()].map(|at| overview.pixel(self.camera.ground(at)));
        let seen = Rect::new(from.x, from.y, to.x - from.x, to.y - from.y);
        if let Some(Rect { x, y, w, h }) = seen.intersect(inset(area, 3.0)) {
            draw_rectangle_lines(x.round(), y.round(), w.round(), h.round(), 2.0, INK);
        }
    }

    fn overview(&self) -> Camera {
        self.camera.overview(self.radius, inset(minimap_area(), 7.0))
    }
}

fn minimap_area() -> Rect {
    Rect::new(10.0, screen_height() - MINIMAP - 10.0, MINIMAP, MINIMAP)
}
