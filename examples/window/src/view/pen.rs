//! Draws shapes in a sprite's own coordinates.

use macroquad::prelude::*;

pub const SHADOW: Color = Color::new(0.05, 0.15, 0.05, 0.28);

type Point = (f32, f32);

#[derive(Clone, Copy)]
pub struct Pen {
    pub at: Vec2,
    pub scale: f32,
    /// Where the sprite's x axis points.
    pub facing: Vec2,
}

impl Pen {
    pub fn upright(at: Vec2, scale: f32) -> Self {
        Self { at, scale, facing: Vec2::X }
    }

    fn pixel(self, point: Point) -> Vec2 {
        self.at + self.facing.rotate(point.into()) * self.scale
    }

    fn sides(self, radius: f32) -> u8 {
        ((radius * self.scale).sqrt() * 4.0).clamp(6.0, 160.0) as u8
    }

    pub fn disc(self, centre: Point, radius: f32, colour: Color) {
        self.polygon(centre, radius, self.sides(radius), 0.0, colour);
    }

    pub fn polygon(self, centre: Point, radius: f32, sides: u8, degrees: f32, colour: Color) {
        let at = self.pixel(centre);
        draw_poly(at.x, at.y, sides, radius * self.scale, degrees, colour);
    }

    pub fn ring(self, radius: f32, width: f32, colour: Color) {
        let Self { at, scale, .. } = self;
        draw_poly_lines(at.x, at.y, self.sides(radius), radius * scale, 0.0, width * scale, colour);
    }

    pub fn line(self, from: Point, to: Point, width: f32, colour: Color) {
        let (from, to) = (self.pixel(from), self.pixel(to));
        draw_line(from.x, from.y, to.x, to.y, width * self.scale, colour);
    }

    pub fn triangle(self, [a, b, c]: [Point; 3], colour: Color) {
        draw_triangle(self.pixel(a), self.pixel(b), self.pixel(c), colour);
    }

    pub fn block(self, (left, top): Point, (right, bottom): Point, colour: Color) {
        self.triangle([(left, top), (right, top), (right, bottom)], colour);
        self.triangle([(left, top), (left, bottom), (right, bottom)], colour);
    }

    /// A level bar at height `y`, filled to `share`.
    pub fn gauge(self, y: f32, width: f32, share: f32, colour: Color) {
        let (corner, width) = (self.at + vec2(-width / 2.0, y) * self.scale, width * self.scale);
        draw_rectangle(corner.x - 1.0, corner.y - 1.0, width + 2.0, 5.0, BLACK.with_alpha(0.6));
        draw_rectangle(corner.x, corner.y, width * share.clamp(0.0, 1.0), 3.0, colour);
    }
}
