//! The colours and the sizes of text.

use macroquad::prelude::*;
use quickmarch::SeatId;

pub const INK: Color = Color::from_hex(0xf6f1e4);
pub const FAINT: Color = Color::from_hex(0xa9b6bf);
pub const GOLDEN: Color = Color::from_hex(0xffd25e);
pub const GOOD: Color = Color::from_hex(0x8fe08a);
pub const BAD: Color = Color::from_hex(0xff8a7a);
pub const PANEL: Color = Color::new(0.09, 0.13, 0.17, 0.93);
pub const WELL: Color = Color::from_hex(0x0e151c);
pub const BUTTON: Color = Color::from_hex(0x34495c);
pub const PRIMARY: Color = Color::from_hex(0x38804f);
pub const SEA: Color = Color::from_hex(0x2f7396);
pub const GRASS: Color = Color::from_hex(0x74a85a);
/// The centre of an order's marker. Nothing else has this colour.
pub const MARKER: Color = Color::from_hex(0xeaffd0);

pub const SMALL: u16 = 14;
pub const BODY: u16 = 17;
pub const HEADING: u16 = 26;
pub const TITLE: u16 = 52;

pub fn seat_colour(seat: SeatId) -> Color {
    const COLOURS: [u32; 4] = [0x4d9bff, 0xf2554a, 0xffb02e, 0xc07bf5];
    Color::from_hex(COLOURS[seat.index() % COLOURS.len()])
}

pub fn shade(colour: Color, by: f32) -> Color {
    Color::new(colour.r * by, colour.g * by, colour.b * by, colour.a)
}
