//! A running match: each frame runs the ticks that are due, takes orders, predicts and draws.

mod bots;
mod controls;
mod dialogs;
pub mod hud;
mod overlay;

use std::path::{Path, PathBuf};

use bots::Bots;
use controls::{Controls, Tool};
use macroquad::prelude::*;
use overlay::Overlay;
use quickmarch::{Event, Finished, MatchSetup, PaceRequest, Prediction, SeatId, Speed};
use skirmish::Order;

use crate::battle::{Battle, Command, Session};
use crate::chat::{self, Chat};
use crate::names::Names;
use crate::ui::Ui;
use crate::view::View;
use crate::view::scene::{Foresight, Scene};
use crate::{journal, replays};

/// What lasts from one match of a session to the next.
pub struct Table {
    pub session: Session,
    pub names: Names,
    pub chat: Chat,
    pub is_offline: bool,
    pub is_duel: bool,
}

pub enum Leave {
    Match,
    Session,
}

pub struct Match {
    seat: SeatId,
    battle: Battle,
    ahead: Battle,
    prediction: Prediction,
    hides_latency: bool,
    /// What was drawn last, and so what a click is aimed at.
    scene: Scene,
    view: View,
    controls: Controls,
    bots: Bots,
    overlay: Overlay,
    replay: PathBuf,
    shows_menu: bool,
    result: Option<Finished>,
    /// Whether the session is still there to go back to.
    has_lobby: bool,
}

impl Match {
    pub fn load(setup: &MatchSetup, table: &mut Table, replays: &Path) -> Self {
        let (battle, replay) = (Battle::of(setup), replays::path_for(replays, setup));
        if let Err(error) = replays::record(&table.session, &replay) {
            table.chat.announce(format_args!("No replay: cannot write {replay:?}: {error}"));
        }
        table.chat.report(table.session.loaded(&battle));
        let seat = setup.own_seat().unwrap_or_default();
        Self {
            seat,
            ahead: battle.clone(),
            prediction: Prediction::default(),
            hides_latency: true,
            scene: Scene::default(),
            view: View::new(&battle.world, Some(seat)),
            controls: Controls::new(seat),
            bots: Bots::new(setup.seed()),
            overlay: Overlay::default(),
            battle,
            replay,
            shows_menu: false,
            result: None,
            has_lobby: true,
        }
    }

    pub fn is_over(&self) -> bool {
        self.result.is_some()
    }

    /// Among more than two, a player who has lost or resigned can only watch the rest.
    fn is_out(&self) -> bool {
        self.battle.standing().all(|seat| seat != self.seat)
    }

    pub fn on_session_ended(&mut self) {
        self.has_lobby = false;
    }

    pub fn on_event(&mut self, event: Event, table: &mut Table) {
        match event {
            Event::Started => journal::status("screen", "match"),
            Event::Finished(end) => {
                let Finished { tick, checksum, agreed, .. } = end;
                let winner = self.battle.winner().map_or("nobody", |seat| table.names.seat(seat));
                journal::note(format_args!(
                    "finished tick={tick} checksum={checksum} agreed={agreed} winner={winner}"
                ));
                self.result = Some(end);
            }
            Event::Recorded => journal::note(format_args!("recorded {}", self.replay.display())),
            Event::Restored { .. } => self.view.cut(),
            event => self.overlay.on_event(event, table, &self.replay),
        }
    }

    pub fn frame(&mut self, ui: &mut Ui, table: &mut Table) -> Option<Leave> {
        // It fails only once the session has ended, and an event then says why.
        if table.session.advance(&mut self.battle).is_ok_and(|progress| progress.ticks > 0) {
            for (seat, peer) in self.battle.returned.drain(..) {
                table
                    .chat
                    .announce(format_args!("{} is back in seat {seat}", table.names.peer(peer)));
            }
            self.bots.think(&self.battle, self.seat, &table.session);
            journal::survey(&self.battle.world);
        }

        self.view.steer(ui);
        if self.controls.tool != Tool::AttackMove {
            self.view.follow_minimap(ui);
        }
        let orders = self.controls.read(ui, &self.view, &self.scene, &self.battle.world);
        self.submit(&orders, table);
        let stats = table.session.stats();
        if ui.focus.is_none() {
            self.read_keys(ui, table, &stats);
        }

        let stands_still = stats.pace.paused_by.is_some() || self.is_over();
        let blend = if stands_still { 1.0 } else { table.session.interpolation() };
        let pending = self.predict(&table.session);
        let (seat, ahead) = (self.seat, &self.ahead);
        let foresight = pending.as_deref().map(|pending| Foresight { seat, ahead, pending });
        self.scene = Scene::new(&self.battle, foresight, blend);

        let world = &foresight.map_or(&self.battle, |it| it.ahead).world;
        self.view.draw(world.map(), &self.scene, &self.controls.selection);
        for order in &orders {
            journal::witness(order, &self.scene, &self.view.camera, &ui.input);
        }
        self.controls.draw(&self.view.camera, world);
        self.view.draw_minimap(world.map(), &self.scene, ui);
        hud::standings(ui, &self.battle, &table.names);
        let orders = hud::command_bar(ui, &mut self.controls, &self.scene, world, seat);
        self.submit(&orders, table);
        hud::talk(ui, table);

        if let Some(end) = &self.result {
            let leave = if self.has_lobby { Leave::Match } else { Leave::Session };
            return dialogs::result(ui, end, &self.battle, seat, &table.names, leave);
        }
        if self.shows_menu {
            return dialogs::menu(ui, table, &mut self.shows_menu);
        }
        if self.is_out() && self.battle.winner().is_none() {
            dialogs::out(ui);
        }
        self.overlay.draw(ui, table, &stats, self.hides_latency);
        None
    }

    fn submit(&self, orders: &[Order], table: &mut Table) {
        for order in orders.iter().filter(|_| self.battle.winner().is_none() && !self.is_out()) {
            table.chat.report(table.session.submit(Command::Order(order.clone())));
        }
    }

    /// Brings `ahead` up to date and returns our orders that have not run, if latency is hidden.
    fn predict(&mut self, session: &Session) -> Option<Vec<Order>> {
        self.hides_latency.then_some(())?;
        self.prediction.update(session, &self.battle, &mut self.ahead).ok()?;
        let own = session.pending().into_iter().filter(|pending| pending.seat == self.seat);
        let orders = own.filter_map(|pending| match pending.command {
            Command::Order(order) => Some(order),
            Command::Resign => None,
        });
        Some(orders.collect())
    }

    fn read_keys(&mut self, ui: &mut Ui, table: &mut Table, stats: &quickmarch::Stats) {
        let input = &mut ui.input;
        self.shows_menu ^= input.take_key(KeyCode::Escape);
        self.hides_latency ^= input.take_letter('l');
        journal::status("hiding", self.hides_latency);
        if input.take_key(KeyCode::Enter) {
            ui.focus = Some(chat::HINT);
        }
        if table.is_duel && input.take_key(KeyCode::F9) {
            self.battle.world.corrupt();
        }
        let percent = stats.pace.chosen.as_percent();
        let request = if input.take_letter('p') {
            stats.pace.paused_by.map_or(PaceRequest::Pause, |_| PaceRequest::Resume)
        } else if input.take_letter('+') || input.take_letter('=') {
            PaceRequest::Speed(Speed::percent((percent * 2).min(400)))
        } else if input.take_letter('-') {
            PaceRequest::Speed(Speed::percent((percent / 2).max(50)))
        } else {
            return;
        };
        table.chat.report(table.session.request(request));
    }
}
