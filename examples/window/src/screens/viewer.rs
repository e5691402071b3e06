//! Watching a replay.

use std::fs::File;
use std::path::Path;

use macroquad::prelude::*;
use quickmarch::{Replay, ReplayError, TickNumber};

use super::Exit;
use crate::battle::Battle;
use crate::chat::{self, Chat, Line};
use crate::names::Names;
use crate::play::hud;
use crate::selection::Selection;
use crate::ui::input::pointer;
use crate::ui::theme::*;
use crate::ui::{Ui, rounded, text};
use crate::view::View;
use crate::view::scene::Scene;
use crate::{journal, replays};

const TOP_SPEED: u8 = 8;

pub struct Viewer {
    replay: Replay<File>,
    battle: Battle,
    view: View,
    names: Names,
    notes: Vec<(TickNumber, Line)>,
    chat: Chat,
    last: TickNumber,
    /// How much of the time to the next tick has gone.
    blend: f32,
    speed: u8,
    is_paused: bool,
    is_seeking: bool,
}

impl Viewer {
    pub fn open(path: &Path) -> Result<Self, String> {
        let (mut replay, battle) = replays::open(path)?;
        let notes = replay.notes().flatten();
        let notes = notes.filter_map(|(tick, note)| Some((tick, note.decode().ok()?))).collect();
        let setup = replay.header().setup();
        Ok(Self {
            view: View::new(&battle.world, setup.own_seat()),
            names: Names::of(setup.lobby()),
            last: replay.ticks().map_or(battle.world.tick(), |ticks| *ticks.end()),
            replay,
            battle,
            notes,
            chat: Chat::default(),
            blend: 0.0,
            speed: 1,
            is_paused: false,
            is_seeking: false,
        })
    }

    pub fn frame(&mut self, ui: &mut Ui) -> Option<Exit> {
        journal::status("screen", "replay");
        self.show(ui).unwrap_or_else(|error| Some(Exit(Some(error.to_string()))))
    }

    fn show(&mut self, ui: &mut Ui) -> Result<Option<Exit>, ReplayError> {
        if !self.is_paused && !self.is_seeking {
            self.play()?;
        }
        self.view.steer(ui);
        self.view.follow_minimap(ui);
        let (scene, world) = (Scene::new(&self.battle, None, self.blend), &self.battle.world);
        self.view.draw(world.map(), &scene, &Selection::default());
        self.view.draw_minimap(world.map(), &scene, ui);
        hud::standings(ui, &self.battle, &self.names);
        self.chat.draw(ui, hud::chat_area(), chat::LINGER_SECONDS);
        if let Some(winner) = self.battle.winner() {
            let heading = format!("{} wins", self.names.seat(winner));
            ui.notice(120.0, (&heading, seat_colour(winner)), &[], -6.0);
        }
        self.transport_bar(ui)
    }

    fn play(&mut self) -> Result<(), ReplayError> {
        let rate = self.battle.world.tick_rate() as f32 * f32::from(self.speed);
        self.blend += get_frame_time().min(0.25) * rate;
        while self.blend >= 1.0 {
            let before = self.battle.world.tick();
            if self.replay.step(&mut self.battle)?.is_none() {
                self.blend = 1.0;
                break;
            }
            self.blend -= 1.0;
            let passed = before..self.battle.world.tick();
            for (_, line) in self.notes.iter().filter(|(tick, _)| passed.contains(tick)) {
                self.chat.add(line.clone());
            }
        }
        Ok(())
    }

    fn transport_bar(&mut self, ui: &mut Ui) -> Result<Option<Exit>, ReplayError> {
        let bar = hud::bottom_bar();
        ui.panel(bar);
        self.seek_bar(ui, Rect::new(bar.x + 20.0, bar.y + 4.0, bar.w - 40.0, 32.0))?;
        let button = |x| Rect::new(x, bar.y + 40.0, 90.0, 32.0);
        let label = if self.is_paused { "Play" } else { "Pause" };
        self.is_paused ^=
            ui.button(button(bar.x + 14.0), label, PRIMARY) || ui.input.take_letter(' ');
        if ui.button(button(bar.x + 114.0), &format!("Speed {}×", self.speed), BUTTON) {
            self.speed = if self.speed < TOP_SPEED { self.speed * 2 } else { 1 };
        }
        let [now, end] = [self.battle.world.tick(), self.last]
            .map(|tick| text::clock(tick.0, self.battle.world.tick_rate()));
        let cut = if self.replay.is_complete() { "" } else { ", cut short" };
        ui.text(&format!("{now} of {end}{cut}"), vec2(bar.x + 224.0, bar.y + 56.0), BODY, INK);
        let is_closed = ui.button(button(bar.right() - 104.0), "Close", BUTTON);
        Ok((is_closed || ui.input.take_key(KeyCode::Escape)).then_some(Exit(None)))
    }

    fn seek_bar(&mut self, ui: &mut Ui, area: Rect) -> Result<(), ReplayError> {
        let length = self.last.0.max(1) as f32;
        if ui.input.take_press(area) || self.is_seeking {
            let share = ((pointer().x - area.x) / area.w).clamp(0.0, 1.0);
            let tick = self.replay.seek(&mut self.battle, TickNumber((share * length) as u32))?;
            journal::status("sought", tick);
            self.view.cut();
            self.chat = Chat::default();
            self.is_seeking = is_mouse_button_down(MouseButton::Left);
        }
        let (width_to, y) = (|tick: TickNumber| area.w * tick.0 as f32 / length, area.center().y);
        let played = width_to(self.battle.world.tick());
        rounded(Rect::new(area.x, y - 4.0, area.w, 8.0), 4.0, BUTTON);
        rounded(Rect::new(area.x, y - 4.0, played, 8.0), 4.0, GOLDEN);
        for &(tick, _) in &self.notes {
            draw_rectangle(area.x + width_to(tick.min(self.last)), y - 8.0, 2.0, 16.0, FAINT);
        }
        draw_circle(area.x + played, y, 9.0, INK);
        Ok(())
    }
}
