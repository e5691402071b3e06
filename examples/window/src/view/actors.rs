//! Draws a scene's units, buildings and markers, and what lasts from one frame to the next.

use std::collections::BTreeMap;
use std::f32::consts::PI;

use macroquad::prelude::*;
use quickmarch::SeatId;
use skirmish::{Building, Millis, Task, UnitId, UnitKind};

use super::camera::{Camera, to_float};
use super::pen::Pen;
use super::scene::{Figure, Scene};
use super::sprites;
use crate::selection::Selection;
use crate::ui::theme::{BAD, GOLDEN, GOOD, INK, MARKER, seat_colour};

const STRIKE_MILLIS: f32 = 260.0;
const PUFF_SECONDS: f64 = 0.7;

#[derive(Default)]
pub struct Actors {
    poses: BTreeMap<UnitId, Pose>,
    /// The units that have fallen lately, and when.
    puffs: Vec<(Pose, f64)>,
}

#[derive(Clone, Copy)]
struct Pose {
    owner: SeatId,
    at: Vec2,
    heading: Vec2,
}

impl Actors {
    pub fn draw(&mut self, scene: &Scene, camera: &Camera, selection: &Selection) {
        self.follow(scene);
        let pen_at = |ground| Pen::upright(camera.pixel(ground), camera.zoom);
        for plan in &scene.plans {
            let (pen, colour) = (pen_at(plan.at), seat_colour(plan.owner));
            pen.disc((0.0, 0.0), sprites::radius(plan.kind), colour.with_alpha(0.3));
            pen.ring(sprites::radius(plan.kind), 0.12, colour);
        }
        for it in &scene.buildings {
            building(pen_at(to_float(it.position)), it, selection.building == Some(it.id));
        }
        for figure in selection.figures(scene) {
            pen_at(figure.at).ring(0.66, 0.1, INK);
            match figure.unit.task {
                Task::Move(to) => pen_at(to_float(to)).ring(0.12, 0.1, INK.with_alpha(0.7)),
                Task::AttackMove(to) => pen_at(to_float(to)).ring(0.12, 0.1, BAD),
                _ => {}
            }
        }
        let in_view = || scene.figures.iter().filter(|figure| camera.sees(figure.at, 7.0));
        for figure in in_view() {
            let facing = camera.direction(self.poses[&figure.unit.id].heading);
            unit(Pen { facing, ..pen_at(figure.at) }, figure, scene, camera);
        }
        for Figure { unit, at, .. } in in_view() {
            health(pen_at(*at), -0.95, 1.1, unit.health, unit.kind.stats().health);
        }
        for (pose, since) in &self.puffs {
            let age = ((get_time() - since) / PUFF_SECONDS) as f32;
            puff(pen_at(pose.at), seat_colour(pose.owner), age);
        }
        for marker in &scene.markers {
            let (pen, pulse) = (pen_at(marker.at), (get_time() * 14.0).sin() as f32 * 0.12);
            pen.ring(0.85 + pulse, 0.16, if marker.is_hostile { BAD } else { MARKER });
            pen.disc((0.0, 0.0), 0.3, MARKER);
        }
    }

    /// Turns each unit toward what it is doing, and notes who has gone.
    fn follow(&mut self, scene: &Scene) {
        let mut gone = std::mem::take(&mut self.poses);
        for &Figure { ref unit, at, stride } in &scene.figures {
            let heading = gone.remove(&unit.id).map_or(-at, |pose| pose.heading);
            let wanted = match unit.target.and_then(|target| scene.locate(target)) {
                Some(enemy) => enemy - at,
                // A unit that is only jostled does not turn.
                None if stride.length() > 0.11 => stride,
                None => heading,
            };
            let angle = heading.perp_dot(wanted).atan2(heading.dot(wanted));
            let turn = Vec2::from_angle(angle * (get_frame_time() * 14.0).min(1.0));
            let heading = turn.rotate(heading).try_normalize().unwrap_or(Vec2::X);
            self.poses.insert(unit.id, Pose { owner: unit.owner, at, heading });
        }
        self.puffs.retain(|(_, since)| get_time() - since < PUFF_SECONDS);
        self.puffs.extend(gone.into_values().map(|pose| (pose, get_time())));
    }
}

fn unit(pen: Pen, Figure { unit, at, .. }: &Figure, scene: &Scene, camera: &Camera) {
    let cooldown = f32::from(unit.cooldown.remaining().0);
    let strike = unit.kind.stats().weapon.map(|weapon| {
        ((f32::from(weapon.reload.0) - cooldown - scene.millis_early) / STRIKE_MILLIS)
            .clamp(0.0, 1.0)
    });
    let thrust = strike.map_or(cooldown / 500.0, |progress| progress);
    sprites::unit(pen, unit.kind, seat_colour(unit.owner), (thrust * PI).sin().abs());
    if unit.cargo > 0 && cooldown == 0.0 {
        pen.polygon((-0.5, 0.0), 0.3, 5, 0.0, GOLDEN);
    }
    if let Some(progress) = strike.filter(|progress| (0.01..1.0).contains(progress))
        && let Some(enemy) = unit.target.and_then(|target| scene.locate(target))
        && unit.kind == UnitKind::Archer
    {
        let arrow = Pen { at: camera.pixel(at.lerp(enemy, progress)), ..pen };
        arrow.line((-0.5, 0.0), (0.3, 0.0), 0.09, INK);
        arrow.triangle([(0.25, -0.13), (0.25, 0.13), (0.55, 0.0)], sprites::WOOD);
    }
}

fn building(pen: Pen, building: &Building, is_selected: bool) {
    let (kind, colour) = (building.kind, seat_colour(building.owner));
    let radius = sprites::radius(kind);
    if is_selected {
        pen.ring(radius + 0.15, 0.12, INK);
    }
    if building.is_finished() {
        sprites::building(pen, kind, colour);
    } else {
        let built = progress(building.work_left, kind.stats().construction);
        sprites::site(pen, kind, colour, built);
        pen.gauge(radius + 0.4, radius * 1.5, built, GOLDEN);
    }
    if let Some(trainee) = building.queue.front() {
        let trained = progress(building.training.remaining(), trainee.stats().training);
        pen.gauge(radius + 0.4, radius * 1.5, trained, GOLDEN);
    }
    health(pen, -radius - 0.6, radius * 1.5, building.health, kind.stats().health);
}

fn progress(left: Millis, all: Millis) -> f32 {
    1.0 - f32::from(left.0) / f32::from(all.0)
}

fn health(pen: Pen, y: f32, width: f32, left: u16, full: u16) {
    let share = f32::from(left) / f32::from(full);
    if left < full {
        pen.gauge(y, width, share, if share > 0.35 { GOOD } else { BAD });
    }
}

fn puff(pen: Pen, colour: Color, age: f32) {
    for step in 0..7_u8 {
        let at = Vec2::from_angle(f32::from(step) * 0.9) * (0.25 + age.sqrt());
        let colour = if step.is_multiple_of(2) { colour } else { INK };
        pen.disc(at.into(), 0.28 * (1.0 - age), colour.with_alpha(0.8));
    }
}
