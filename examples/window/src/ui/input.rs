//! Clicks and keys in the order in which they came, one to a frame, so that a slow frame neither
//! loses any nor mixes them up.

use std::collections::VecDeque;

use macroquad::input::utils::{register_input_subscriber, repeat_all_miniquad_input};
use macroquad::miniquad::{EventHandler, KeyMods};
use macroquad::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gesture {
    Press(Vec2),
    Release(Vec2),
    RightClick(Vec2),
    Typed(char),
    Key(KeyCode),
    Paste,
}

pub struct Input {
    subscriber: usize,
    queue: VecDeque<(Gesture, u64)>,
    /// This frame's gesture, until something takes it.
    pub gesture: Option<Gesture>,
    /// The frame before which the latest gesture came.
    pub gesture_frame: u64,
    pub frame: u64,
}

impl Input {
    pub fn new() -> Self {
        let subscriber = register_input_subscriber();
        Self { subscriber, queue: VecDeque::new(), gesture: None, gesture_frame: 0, frame: 0 }
    }

    pub fn next_frame(&mut self) {
        self.frame += 1;
        let subscriber = self.subscriber;
        repeat_all_miniquad_input(self, subscriber);
        self.gesture = self.queue.pop_front().map(|(gesture, frame)| {
            self.gesture_frame = frame;
            gesture
        });
    }

    pub fn take(&mut self, wanted: Gesture) -> bool {
        self.gesture.take_if(|gesture| *gesture == wanted).is_some()
    }

    pub fn take_key(&mut self, key: KeyCode) -> bool {
        self.take(Gesture::Key(key))
    }

    /// Takes a lower-case letter in either case, or any other character.
    pub fn take_letter(&mut self, letter: char) -> bool {
        self.take(Gesture::Typed(letter)) || self.take(Gesture::Typed(letter.to_ascii_uppercase()))
    }

    pub fn take_press(&mut self, area: Rect) -> bool {
        self.gesture.take_if(|it| matches!(*it, Gesture::Press(at) if area.contains(at))).is_some()
    }

    fn push(&mut self, gesture: Gesture) {
        self.queue.push_back((gesture, self.frame));
    }
}

pub fn pointer() -> Vec2 {
    mouse_position().into()
}

impl EventHandler for Input {
    fn update(&mut self) {}

    fn draw(&mut self) {}

    fn mouse_button_down_event(&mut self, button: MouseButton, x: f32, y: f32) {
        let at = vec2(x, y) / screen_dpi_scale();
        match button {
            MouseButton::Left => self.push(Gesture::Press(at)),
            MouseButton::Right => self.push(Gesture::RightClick(at)),
            _ => {}
        }
    }

    fn mouse_button_up_event(&mut self, button: MouseButton, x: f32, y: f32) {
        // A pointer that comes back into the window with the button held is reported as a release.
        let is_pressed_again = is_mouse_button_down(button) && !is_mouse_button_released(button);
        if button == MouseButton::Left && !is_pressed_again {
            self.push(Gesture::Release(vec2(x, y) / screen_dpi_scale()));
        }
    }

    fn char_event(&mut self, character: char, held: KeyMods, _repeat: bool) {
        // macOS types private-use characters for the arrows, and Windows sends AltGr as Ctrl+Alt.
        let is_shortcut = held.logo || (held.ctrl && !held.alt);
        if !(character.is_control() || is_shortcut || matches!(character, '\u{e000}'..='\u{f8ff}'))
        {
            self.push(Gesture::Typed(character));
        }
    }

    fn key_down_event(&mut self, key: KeyCode, held: KeyMods, repeat: bool) {
        use KeyCode::*;
        match key {
            Backspace => self.push(Gesture::Key(key)),
            _ if repeat => {}
            V if held.ctrl || held.logo => self.push(Gesture::Paste),
            Enter | KpEnter => self.push(Gesture::Key(Enter)),
            Escape | Tab | F9 => self.push(Gesture::Key(key)),
            _ => {}
        }
    }
}
