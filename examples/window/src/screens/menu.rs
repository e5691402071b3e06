//! The first screen.

use macroquad::prelude::*;
use quickmarch::SeatId;
use skirmish::{BuildingKind, UnitKind};

use crate::options::{Options, Start, default_listen};
use crate::replays::{self, Listed};
use crate::ui::text::{MAX_NAME, plain};
use crate::ui::theme::*;
use crate::ui::{Edit, Field, Ui, columns, screen};
use crate::view::pen::Pen;
use crate::view::sprites;

const MAX_ADDRESS: usize = 300;

pub struct Menu {
    listen: String,
    host: String,
    replay_file: String,
    replays: Vec<Listed>,
    has_ticket: bool,
    problem: Option<String>,
}

impl Menu {
    pub fn new(start: &Start) -> Self {
        let host = if let Start::Join(host) = start { plain(host, MAX_ADDRESS) } else { "".into() };
        let (replay_file, replays, has_ticket, problem) = Default::default();
        Self { listen: default_listen(), host, replay_file, replays, has_ticket, problem }
    }

    pub fn enter(&mut self, problem: Option<String>, options: &Options) {
        self.problem = problem.map(|problem| plain(&problem, 2 * MAX_ADDRESS));
        self.has_ticket = options.ticket_file().exists();
        self.replays = replays::latest(&options.replays, 5);
    }

    pub fn frame(&mut self, ui: &mut Ui, options: &mut Options) -> Option<Start> {
        let [left, right] = backdrop(ui);
        let choice = self.play(ui, left, options).or(self.watch(ui, right));
        if let Some(problem) = &self.problem {
            let body = std::slice::from_ref(problem);
            ui.notice(left.y - 150.0, ("That did not work", BAD), body, 0.0);
        }
        choice
    }

    fn play(&mut self, ui: &mut Ui, panel: Rect, options: &mut Options) -> Option<Start> {
        ui.text("Play", vec2(panel.x + 20.0, panel.y + 30.0), HEADING, INK);
        let name = Field { hint: "Your name", text: &mut options.name, limit: MAX_NAME };
        ui.field(row(panel, 0), name);
        let corner = Rect::new(panel.right() - 200.0, panel.y + 12.0, 180.0, 36.0);
        if self.has_ticket && ui.button(corner, "Rejoin last match", PRIMARY) {
            return Some(Start::Rejoin);
        }
        let [bots, rooms] = columns(row(panel, 1));
        let bots = ui.button(bots, "Play against bots", PRIMARY).then_some(Start::Bots);
        let rooms = ui.button(rooms, "Public matches", PRIMARY).then_some(Start::Rooms);
        let host = prompt(ui, row(panel, 2), "Address to listen on", &mut self.listen, "Host");
        let join = prompt(ui, row(panel, 3), "Address or room code", &mut self.host, "Join");
        let label = vec2(panel.x + 20.0, row(panel, 4).y + 26.0);
        ui.text("For codes and public matches, name your servers", label, SMALL, FAINT);
        let servers = [
            ("Room server, as wss://host", &mut options.room_server),
            ("STUN server, as host:3478", &mut options.stun_server),
        ];
        for (index, (hint, text)) in (5..).zip(servers) {
            ui.field(row(panel, index), Field { hint, text, limit: MAX_ADDRESS });
        }
        bots.or(rooms).or(host.map(Start::Host)).or(join.map(Start::Join))
    }

    fn watch(&mut self, ui: &mut Ui, panel: Rect) -> Option<Start> {
        ui.text("Replays", vec2(panel.x + 20.0, panel.y + 30.0), HEADING, INK);
        let mut choice = prompt(ui, row(panel, 6), "A replay file", &mut self.replay_file, "Watch")
            .map(Into::into);
        if self.replays.is_empty() {
            ui.centred("Each match that you play is recorded.", panel.center(), BODY, FAINT);
        }
        for (index, replay) in (0..).zip(&self.replays) {
            let area = row(panel, index);
            if ui.button(area, "", BUTTON) {
                choice = Some(replay.path.clone());
            }
            let age = match replay.written.elapsed().unwrap_or_default().as_secs() / 60 {
                minutes @ 0..120 => format!("{minutes} min ago"),
                minutes @ 120..2880 => format!("{} h ago", minutes / 60),
                minutes => format!("{} days ago", minutes / 1440),
            };
            let y = area.center().y;
            ui.text(&plain(&replay.players, 28), vec2(area.x + 12.0, y), BODY, INK);
            ui.right(&age, vec2(area.right() - 12.0, y), SMALL, FAINT);
        }
        choice.map(Start::Replay)
    }
}

/// A field with a button. It returns the text when that is sent off.
fn prompt(
    ui: &mut Ui,
    row: Rect,
    hint: &'static str,
    text: &mut String,
    verb: &str,
) -> Option<String> {
    let edit = ui.field(Rect { w: row.w - 100.0, ..row }, Field { hint, text, limit: MAX_ADDRESS });
    let is_clicked = ui.button(Rect { x: row.right() - 90.0, w: 90.0, ..row }, verb, PRIMARY);
    (is_clicked || edit == Some(Edit::Entered)).then(|| text.clone())
}

pub fn row(panel: Rect, index: u8) -> Rect {
    Rect::new(panel.x + 20.0, panel.y + 58.0 + f32::from(index) * 48.0, panel.w - 40.0, 38.0)
}

/// The title between two armies, over two panels.
pub fn backdrop(ui: &mut Ui) -> [Rect; 2] {
    let centre = screen() / 2.0;
    let title = centre - vec2(0.0, 228.0);
    clear_background(shade(GRASS, 0.8));
    ui.centred("Skirmish", title + vec2(2.0, 3.0), TITLE, shade(GRASS, 0.45));
    ui.centred("Skirmish", title, TITLE, INK);
    for (seat, side) in [(SeatId(0), -1.0), (SeatId(1), 1.0)] {
        let pen = |x: f32, y| Pen::upright(title + vec2(side * x, y), 20.0);
        sprites::building(pen(345.0, 12.0), BuildingKind::Base, seat_colour(seat));
        for (x, kind) in [165.0, 240.0, 205.0].into_iter().zip(UnitKind::FIGHTERS) {
            let y = if kind == UnitKind::Knight { -16.0 } else { 22.0 };
            let pen = Pen { facing: vec2(-side, 0.0), ..pen(x, y) };
            let thrust = (get_time() as f32 * 2.0 + x).sin().max(0.0);
            sprites::unit(pen, kind, seat_colour(seat), thrust);
        }
    }
    [-410.0, 10.0].map(|x| {
        let panel = Rect::new(centre.x + x, centre.y - 130.0, 400.0, 404.0);
        ui.panel(panel);
        panel
    })
}
