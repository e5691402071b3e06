//! How units and buildings look.

use macroquad::prelude::*;
use skirmish::{BuildingKind, UnitKind};

use super::pen::{Pen, SHADOW};
use crate::ui::theme::{GOLDEN, shade};

pub const WOOD: Color = Color::from_hex(0x6b4a2b);
const STEEL: Color = Color::from_hex(0xe3e8ec);
const STONE: Color = Color::from_hex(0xcfc9b8);
const STRAW: Color = Color::from_hex(0xf0dc9a);
const EARTH: Color = Color::from_hex(0xb09a68);

/// `thrust` is how far a weapon or a tool is pushed out, from 0 to 1.
pub fn unit(pen: Pen, kind: UnitKind, colour: Color, thrust: f32) {
    Pen::upright(pen.at, pen.scale).disc((0.12, 0.2), 0.56, SHADOW);
    let body = |radius| {
        pen.disc((0.0, 0.0), radius, shade(colour, 0.45));
        pen.disc((0.0, 0.0), radius - 0.08, colour);
    };
    let reach = thrust * 0.45;
    match kind {
        UnitKind::Harvester => {
            let tip = 0.65 + reach;
            pen.line((0.0, 0.3), (tip, 0.3), 0.1, WOOD);
            pen.line((tip, 0.05), (tip, 0.55), 0.12, STEEL);
            body(0.46);
            pen.disc((0.04, 0.0), 0.26, STRAW);
            pen.disc((0.04, 0.0), 0.12, EARTH);
        }
        UnitKind::Spearman => {
            let tip = 0.95 + reach;
            pen.line((reach - 0.5, 0.4), (tip, 0.3), 0.1, WOOD);
            pen.triangle([(tip, 0.16), (tip, 0.44), (tip + 0.38, 0.28)], STEEL);
            body(0.5);
            pen.line((0.55, 0.05), (0.3, -0.52), 0.17, STEEL);
            pen.disc((0.02, 0.0), 0.21, STEEL);
        }
        UnitKind::Archer => {
            let bow = [(0.35, -0.6), (0.7, -0.25), (0.7, 0.25), (0.35, 0.6)];
            bow.windows(2).for_each(|limb| pen.line(limb[0], limb[1], 0.12, WOOD));
            pen.line(bow[0], bow[3], 0.05, STRAW);
            body(0.45);
            pen.triangle([(0.3, 0.0), (-0.22, -0.24), (-0.22, 0.24)], shade(colour, 0.5));
        }
        UnitKind::Knight => {
            pen.line((-0.6, 0.0), (-1.0, 0.0), 0.14, shade(WOOD, 0.6));
            for (x, radius) in [(-0.42, 0.36), (0.35, 0.33), (0.7, 0.2), (0.9, 0.15)] {
                pen.disc((x, 0.0), radius, shade(WOOD, 1.2));
            }
            pen.line((0.0, 0.42), (0.95 + reach, 0.42 - reach), 0.12, STEEL);
            body(0.47);
            pen.disc((0.0, 0.0), 0.23, STEEL);
            pen.line((0.1, 0.0), (-0.4, 0.0), 0.12, GOLDEN);
        }
    }
}

pub fn building(pen: Pen, kind: BuildingKind, colour: Color) {
    pen.disc((0.0, 0.0), radius(kind), EARTH);
    match kind {
        BuildingKind::Base => castle(pen, colour),
        BuildingKind::Barracks => hall(pen, colour),
    }
}

/// Bare ground, and a frame that rises as `progress` goes from 0 to 1.
pub fn site(pen: Pen, kind: BuildingKind, colour: Color, progress: f32) {
    let pen = Pen { scale: pen.scale * radius(kind), ..pen };
    pen.disc((0.0, 0.0), 1.0, EARTH);
    pen.block((-0.6, 0.55 - progress), (0.6, 0.55), STONE);
    for x in [-0.6, 0.0, 0.6] {
        pen.line((x, 0.6), (x, -0.6), 0.07, WOOD);
    }
    for y in [-0.45, 0.05, 0.55] {
        pen.line((-0.7, y), (0.7, y), 0.06, shade(WOOD, 1.3));
    }
    flag(pen, (0.6, -0.6), 0.45, colour);
}

pub fn radius(kind: BuildingKind) -> f32 {
    kind.stats().radius.to_num()
}

fn castle(pen: Pen, colour: Color) {
    pen.block((-1.9, 0.0), (2.5, 2.1), SHADOW);
    pen.block((-1.0, -1.9), (1.0, 1.0), shade(STONE, 0.85));
    roof(pen, (0.0, -1.9), 1.25, 1.4, colour);
    pen.block((-0.15, -1.4), (0.15, -0.8), shade(WOOD, 0.5));
    pen.block((-1.9, 0.1), (1.9, 1.7), STONE);
    for x in [-0.95, -0.2, 0.55] {
        pen.block((x, -0.2), (x + 0.4, 0.1), STONE);
    }
    for x in [-1.75, 1.75] {
        pen.block((x - 0.55, -0.7), (x + 0.55, 1.85), shade(STONE, 1.1));
        pen.block((x - 0.1, -0.2), (x + 0.1, 0.35), shade(WOOD, 0.5));
        roof(pen, (x, -0.7), 0.75, 1.15, colour);
    }
    pen.disc((0.0, 1.05), 0.45, WOOD);
    pen.block((-0.45, 1.05), (0.45, 1.7), WOOD);
    flag(pen, (0.0, -3.2), 0.9, colour);
}

fn hall(pen: Pen, colour: Color) {
    pen.block((-1.2, 0.0), (1.75, 1.45), SHADOW);
    pen.block((-1.4, -0.2), (1.4, 1.15), STONE);
    for x in [-1.35, -0.6, 0.6, 1.35] {
        pen.line((x, -0.2), (x, 1.15), 0.12, WOOD);
    }
    pen.block((-0.33, 0.3), (0.33, 1.15), WOOD);
    roof(pen, (0.0, -0.1), 1.8, 1.5, colour);
    pen.line((-0.3, -0.3), (0.3, -0.9), 0.11, STEEL);
    pen.line((0.3, -0.3), (-0.3, -0.9), 0.11, STEEL);
}

fn roof(pen: Pen, (x, y): (f32, f32), half_width: f32, height: f32, colour: Color) {
    pen.triangle([(x - half_width, y), (x, y), (x, y - height)], colour);
    pen.triangle([(x + half_width, y), (x, y), (x, y - height)], shade(colour, 0.75));
}

fn flag(pen: Pen, (x, y): (f32, f32), size: f32, colour: Color) {
    let flutter = (get_time() * 4.0).sin() as f32 * 0.06;
    pen.line((x, y), (x, y - size), size * 0.09, WOOD);
    let tip = (x + size * 0.9, y - size * (0.75 + flutter));
    pen.triangle([(x, y - size), (x, y - size * 0.5), tip], colour);
}
