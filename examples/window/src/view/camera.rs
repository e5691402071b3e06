//! From the ground to pixels, and back.

use macroquad::prelude::*;
use quickmarch::math::{self, Fixed};

pub fn to_float(point: math::Vec2) -> Vec2 {
    vec2(point.x.to_num(), point.y.to_num())
}

/// Floats end here: every peer gets the same fixed-point number in the command.
pub fn to_fixed(point: Vec2) -> math::Vec2 {
    let fixed = |value| Fixed::checked_from_num(value).unwrap_or_default();
    math::Vec2::new(fixed(point.x), fixed(point.y))
}

#[derive(Clone, Copy)]
pub struct Camera {
    /// The point of the ground that is drawn at `origin`.
    pub focus: Vec2,
    pub origin: Vec2,
    /// Pixels to one unit of the ground.
    pub zoom: f32,
    /// A rotation, as a unit vector.
    turn: Vec2,
}

impl Camera {
    /// Looks at a base, turned so that the middle of the map is to its right for every player.
    pub fn at_home(base: Vec2) -> Self {
        let inward = (-base).try_normalize().unwrap_or(Vec2::X);
        let turn = vec2(inward.x, -inward.y);
        Self { focus: base + inward * 10.0, origin: Vec2::ZERO, zoom: 18.0, turn }
    }

    /// The same way up, with all of an arena of this radius in `area`.
    pub fn overview(self, radius: f32, area: Rect) -> Self {
        Self { focus: Vec2::ZERO, origin: area.center(), zoom: area.w / 2.0 / radius, ..self }
    }

    pub fn pixel(&self, ground: Vec2) -> Vec2 {
        self.origin + self.direction(ground - self.focus) * self.zoom
    }

    pub fn direction(&self, on_ground: Vec2) -> Vec2 {
        self.turn.rotate(on_ground)
    }

    pub fn ground(&self, pixel: Vec2) -> Vec2 {
        self.focus + vec2(self.turn.x, -self.turn.y).rotate(pixel - self.origin) / self.zoom
    }

    pub fn sees(&self, ground: Vec2, radius: f32) -> bool {
        ((self.pixel(ground) - self.origin).abs() - self.origin).max_element() < radius * self.zoom
    }

    pub fn pan(&mut self, pixels: Vec2) {
        self.focus = self.ground(self.origin + pixels);
    }

    /// Zooms, and keeps the ground under `pixel` where it is.
    pub fn zoom_at(&mut self, pixel: Vec2, factor: f32) {
        let anchor = self.ground(pixel);
        self.zoom = (self.zoom * factor).clamp(7.0, 40.0);
        self.focus += anchor - self.ground(pixel);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_base_is_on_the_left_and_zooming_holds_the_ground_under_the_pointer() {
        for base in [vec2(40.0, 0.0), vec2(-24.0, 32.0)] {
            let mut camera = Camera::at_home(base);
            let pixel = camera.pixel(base);
            assert!(pixel.abs_diff_eq(vec2(-180.0, 0.0), 0.01));
            camera.zoom_at(pixel, 1.5);
            assert!(camera.ground(pixel).abs_diff_eq(base, 0.01));
        }
    }
}
