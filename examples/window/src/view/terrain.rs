//! The island, its rocks and its gold.

use macroquad::prelude::*;
use quickmarch::math::Rng;
use skirmish::Map;

use super::camera::{Camera, to_float};
use super::pen::{Pen, SHADOW};
use crate::ui::theme::{GOLDEN, GRASS, SEA, shade};

pub const ROCK: Color = Color::from_hex(0x8d9296);
const SAND: Color = Color::from_hex(0xe2d29b);
/// A field shows one nugget for so much gold.
const NUGGET: u32 = 250;

/// What is only for the eye.
pub struct Terrain {
    patches: Vec<(Vec2, f32)>,
    plants: Vec<Vec2>,
}

impl Terrain {
    pub fn new(map: &Map) -> Self {
        let (mut rng, radius) = (Rng::new(1), map.arena().radius.to_num::<f32>());
        let mut share = move || rng.fraction().to_num::<f32>();
        let mut scatter = |margin: f32| {
            let direction = Vec2::from_angle(share() * std::f32::consts::TAU);
            (direction * share().sqrt() * (radius - margin), 2.0 + 3.0 * share())
        };
        let patches = (0..110).map(|_| scatter(5.0)).collect();
        Self { patches, plants: (0..520).map(|_| scatter(0.5).0).collect() }
    }

    pub fn draw(&self, map: &Map, camera: &Camera) {
        let pen_at = |ground| Pen::upright(camera.pixel(ground), camera.zoom);
        let (island, radius) = (pen_at(Vec2::ZERO), map.arena().radius.to_num());
        clear_background(SEA);
        island.ring(radius + 1.0, 3.6 + get_time().sin() as f32 * 0.3, shade(SEA, 1.25));
        island.ring(radius - 0.5, 2.7, SAND);
        island.disc((0.0, 0.0), radius, GRASS);
        for (index, &(at, size)) in self.patches.iter().enumerate() {
            if camera.sees(at, size) {
                pen_at(at).disc((0.0, 0.0), size, shade(GRASS, [0.975, 1.025][index % 2]));
            }
        }
        for (index, &at) in self.plants.iter().enumerate().filter(|(_, at)| camera.sees(**at, 1.0))
        {
            plant(pen_at(at), index);
        }
        for (_, field) in map.fields() {
            gold(pen_at(to_float(field.position)), field.stock);
        }
        for (index, circle) in map.rocks().iter().enumerate() {
            let size = camera.zoom * circle.radius.to_num::<f32>();
            rock(Pen::upright(camera.pixel(to_float(circle.centre)), size), index as f32 * 37.0);
        }
    }
}

fn plant(pen: Pen, index: usize) {
    if index.is_multiple_of(5) {
        pen.disc((0.0, 0.0), 0.14, Color::from_hex(0xf4f0dc));
        pen.disc((0.4, 0.25), 0.11, Color::from_hex(0xf2c9d8));
    } else {
        for x in [-0.2, 0.0, 0.2] {
            pen.triangle([(x - 0.07, 0.0), (x + 0.07, 0.0), (x * 1.7, -0.42)], shade(GRASS, 0.8));
        }
    }
}

fn gold(pen: Pen, stock: u32) {
    let nuggets =
        [(-0.3, -0.75), (0.6, -0.5), (-0.85, 0.05), (0.05, 0.0), (0.8, 0.45), (-0.2, 0.8)];
    pen.disc((0.0, 0.0), 1.55, Color::from_hex(0x8c7a4e));
    for &(x, y) in nuggets.iter().take(stock.div_ceil(NUGGET) as usize) {
        pen.polygon((x, y), 0.52, 5, x * 90.0, shade(GOLDEN, 0.72));
        pen.polygon((x - 0.07, y - 0.09), 0.38, 5, x * 90.0, GOLDEN);
    }
}

fn rock(pen: Pen, degrees: f32) {
    pen.polygon((0.08, 0.13), 1.02, 9, degrees, SHADOW);
    pen.polygon((0.0, 0.0), 1.02, 9, degrees, shade(ROCK, 0.8));
    pen.polygon((-0.08, -0.13), 0.8, 7, degrees, ROCK);
    pen.polygon((-0.2, -0.28), 0.42, 5, degrees, shade(ROCK, 1.15));
    pen.polygon((0.58, 0.56), 0.27, 6, degrees, shade(ROCK, 1.05));
}
