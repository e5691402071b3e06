//! A few immediate-mode widgets.

pub mod input;
pub mod text;
pub mod theme;

use std::f32::consts::FRAC_PI_2;

use input::{Gesture, Input, pointer};
use macroquad::prelude::*;
use theme::*;

pub struct Ui {
    pub input: Input,
    /// The name of the text field that gets the keys.
    pub focus: Option<&'static str>,
    font: Font,
    panels: Vec<Rect>,
    last_panels: Vec<Rect>,
}

pub struct Field<'a> {
    /// Shown while the field is empty. It also tells the fields of a screen apart.
    pub hint: &'static str,
    pub text: &'a mut String,
    pub limit: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Edit {
    Changed,
    Entered,
}

impl Ui {
    pub fn new() -> Self {
        let font = load_ttf_font_from_bytes(epaint_default_fonts::UBUNTU_LIGHT)
            .expect("the font is compiled in");
        Self { input: Input::new(), focus: None, font, panels: Vec::new(), last_panels: Vec::new() }
    }

    pub fn next_frame(&mut self) {
        self.input.next_frame();
        self.last_panels = std::mem::take(&mut self.panels);
        if matches!(self.input.gesture, Some(Gesture::Press(_) | Gesture::RightClick(_))) {
            self.focus = None;
        }
    }

    /// Whether a click here is for a panel, and not for the ground under it.
    pub fn covers(&self, point: Vec2) -> bool {
        self.last_panels.iter().any(|panel| panel.contains(point))
    }

    pub fn width(&self, text: &str, size: u16) -> f32 {
        measure_text(text, Some(&self.font), size, 1.0).width
    }

    /// `at` is the middle of the text's left edge.
    pub fn text(&self, text: &str, at: Vec2, size: u16, color: Color) {
        let (x, y) = (at.x.round(), (at.y + f32::from(size) * 0.35).round());
        let style =
            TextParams { font: Some(&self.font), font_size: size, color, ..Default::default() };
        // The font is thin, and a second coat makes it solid.
        draw_text_ex(text, x, y, style.clone());
        draw_text_ex(text, x, y, style);
    }

    pub fn centred(&self, text: &str, at: Vec2, size: u16, colour: Color) {
        self.text(text, at - vec2(self.width(text, size) / 2.0, 0.0), size, colour);
    }

    pub fn right(&self, text: &str, at: Vec2, size: u16, colour: Color) {
        self.text(text, at - vec2(self.width(text, size), 0.0), size, colour);
    }

    pub fn wrap(&self, text: &str, width: f32, size: u16) -> Vec<String> {
        text::wrap(text, width, |character| self.width(character.encode_utf8(&mut [0; 4]), size))
    }

    pub fn panel(&mut self, area: Rect) {
        self.panels.push(area);
        rounded(area, 10.0, PANEL);
    }

    /// A panel with a heading and some paragraphs. It returns a free row of `footer` pixels.
    pub fn notice(
        &mut self,
        top: f32,
        heading: (&str, Color),
        body: &[String],
        footer: f32,
    ) -> Rect {
        const WIDTH: f32 = 440.0;
        let lines: Vec<_> =
            body.iter().flat_map(|text| self.wrap(text, WIDTH - 40.0, BODY)).collect();
        let height = 66.0 + lines.len() as f32 * 23.0 + footer;
        let area = Rect::new((screen_width() - WIDTH) / 2.0, top, WIDTH, height);
        self.panel(area);
        self.centred(heading.0, vec2(area.center().x, top + 30.0), HEADING, heading.1);
        for (row, line) in lines.iter().enumerate() {
            self.centred(line, vec2(area.center().x, top + 64.0 + row as f32 * 23.0), BODY, INK);
        }
        Rect::new(area.x + 20.0, area.bottom() - footer, WIDTH - 40.0, footer - 16.0)
    }

    pub fn button(&mut self, area: Rect, label: &str, colour: Color) -> bool {
        rounded(area, 7.0, shade(colour, if area.contains(pointer()) { 1.25 } else { 1.0 }));
        self.centred(label, area.center(), BODY, INK);
        self.input.take_press(area)
    }

    pub fn field(&mut self, area: Rect, field: Field) -> Option<Edit> {
        if self.input.take_press(area) {
            self.focus = Some(field.hint);
        }
        let has_focus = self.focus == Some(field.hint);
        let edit = if has_focus { self.edit(field.text, field.limit) } else { None };
        rounded(area, 7.0, if has_focus { GOLDEN } else { BUTTON });
        rounded(inset(area, 1.0), 6.0, WELL);
        let at = vec2(area.x + 10.0, area.center().y);
        let mut shown = field.text.chars();
        while self.width(shown.as_str(), BODY) > area.w - 22.0 && shown.next().is_some() {}
        match shown.as_str() {
            "" => self.text(field.hint, at, BODY, shade(FAINT, 0.6)),
            shown => self.text(shown, at, BODY, INK),
        }
        if has_focus && get_time().fract() < 0.6 {
            draw_rectangle(at.x + self.width(shown.as_str(), BODY), at.y - 9.0, 1.5, 18.0, INK);
        }
        edit
    }

    fn edit(&mut self, text: &mut String, limit: usize) -> Option<Edit> {
        match self.input.gesture.take_if(|it| !matches!(it, Gesture::Release(_)))? {
            Gesture::Typed(character) => text.push(character),
            Gesture::Paste => text.push_str(miniquad::window::clipboard_get()?.trim()),
            Gesture::Key(KeyCode::Backspace) => _ = text.pop(),
            Gesture::Key(key @ (KeyCode::Enter | KeyCode::Escape)) => {
                self.focus = None;
                return (key == KeyCode::Enter).then_some(Edit::Entered);
            }
            _ => return None,
        }
        *text = text::plain(text, limit);
        Some(Edit::Changed)
    }
}

pub fn screen() -> Vec2 {
    vec2(screen_width(), screen_height())
}

pub fn inset(area: Rect, by: f32) -> Rect {
    Rect::new(area.x + by, area.y + by, area.w - 2.0 * by, area.h - 2.0 * by)
}

pub fn columns<const N: usize>(row: Rect) -> [Rect; N] {
    let step = (row.w + 10.0) / N as f32;
    std::array::from_fn(|column| Rect::new(row.x + column as f32 * step, row.y, step - 10.0, row.h))
}

/// One fan of triangles, so that no part of a translucent panel is covered twice.
pub fn rounded(area: Rect, radius: f32, colour: Color) {
    const STEPS: u16 = 4;
    let core = inset(area, radius.min(area.w / 2.0));
    let (left, top, right, bottom) = (core.x, core.y, core.right(), core.bottom());
    let corners = [vec2(right, bottom), vec2(left, bottom), vec2(left, top), vec2(right, top)];
    let outline = (0..).zip(corners).flat_map(|(quarter, corner): (u16, _)| {
        (0..=STEPS).map(move |step| {
            let angle = (f32::from(quarter) + f32::from(step) / f32::from(STEPS)) * FRAC_PI_2;
            corner + Vec2::from_angle(angle) * (left - area.x)
        })
    });
    let vertices: Vec<_> =
        outline.map(|at| Vertex::new(at.x, at.y, 0.0, 0.0, 0.0, colour)).collect();
    let indices = (2..vertices.len() as u16).flat_map(|last| [0, last - 1, last]).collect();
    draw_mesh(&Mesh { vertices, indices, texture: None });
}
