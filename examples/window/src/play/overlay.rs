//! What the network is doing: turns and links, pauses, waits and desyncs.

use std::path::Path;
use std::time::Duration;

use macroquad::prelude::*;
use quickmarch::{Awaited, Diagnosis, Event, PeerId, Phase, Route, Speed, Stats, WaitReason};

use super::Table;
use crate::journal;
use crate::names::Names;
use crate::ui::text::plain;
use crate::ui::theme::*;
use crate::ui::{Ui, columns};

const TOP: f32 = 130.0;
const EXTRA_WAIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Overlay {
    hides_links: bool,
    is_waiting: bool,
    /// The paragraphs of a desync's report, until the player closes it.
    desync: Vec<String>,
}

impl Overlay {
    pub fn on_event(&mut self, event: Event, table: &Table, replay: &Path) {
        let names = &table.names;
        match event {
            Event::Waiting(_) => self.is_waiting = true,
            Event::WaitOver => self.is_waiting = false,
            Event::Desync(desync) if self.desync.is_empty() => {
                let (other, tick) = (names.peer(desync.peer), desync.tick);
                self.desync = vec![format!("You and {other} parted on tick {tick}. Comparing...")];
            }
            Event::Diagnosed(diagnosis) => {
                journal::note(format_args!("desync {diagnosis}"));
                self.desync = describe(&diagnosis, names);
                if let Some(report) = &diagnosis.report {
                    let path = replay.with_extension(format!("{}.desync", diagnosis.tick));
                    self.desync.push(match report.write(&path) {
                        Ok(()) => format!("The full report is {path:?}."),
                        Err(error) => format!("Cannot write the report to {path:?}: {error}"),
                    });
                }
            }
            Event::Repaired(repair) => {
                let news = format!("{} has been repaired.", names.peer(repair.peer));
                journal::note(format_args!("repaired {}", names.peer(repair.peer)));
                self.desync.extend((!self.desync.is_empty()).then_some(news));
            }
            _ => {}
        }
    }

    pub fn draw(&mut self, ui: &mut Ui, table: &Table, stats: &Stats, hides_latency: bool) {
        self.hides_links ^= ui.focus.is_none() && ui.input.take_key(KeyCode::Tab);
        if !self.hides_links {
            links(ui, stats, &table.names, hides_latency);
        }
        let pauser = stats.pace.paused_by.map(|peer| table.names.peer(peer));
        journal::status("paused_by", pauser.unwrap_or("nobody"));
        let phase = table.session.phase();
        if phase == Phase::Loading {
            ui.notice(TOP, ("Get ready", INK), &["The match is about to begin.".into()], 0.0);
        } else if phase == Phase::Rejoining {
            let body = ["You were cut off, and are on your way back.".into()];
            ui.notice(TOP, ("Rejoining", GOLDEN), &body, 0.0);
        } else if phase == Phase::Isolated {
            let body =
                ["Too few players answer. If you play on, the result is not confirmed.".into()];
            let [_, play_on, _] = columns(ui.notice(TOP, ("Cut off", GOLDEN), &body, 52.0));
            if ui.button(play_on, "Play on", BUTTON) {
                table.session.play_on();
            }
        } else if self.is_waiting && !stats.awaited.is_empty() {
            waiting(ui, table, &stats.awaited);
        } else if !self.desync.is_empty() {
            let [_, close, _] = columns(ui.notice(TOP, ("Desync", BAD), &self.desync, 52.0));
            if ui.button(close, "Close", BUTTON) {
                self.desync.clear();
            }
        } else if let Some(pauser) = pauser {
            ui.notice(TOP, ("Paused", INK), &[format!("by {pauser}. Press P to resume.")], 0.0);
        }
    }
}

fn links(ui: &mut Ui, stats: &Stats, names: &Names, hides_latency: bool) {
    let turn = stats.turn_length.as_millis();
    let mut rows = vec![("Turn".to_owned(), format!("{turn} ms, orders take {} ms", 2 * turn))];
    for link in &stats.links {
        let route = match link.route {
            Route::Peer(relay) => format!("via {}", names.peer(relay)),
            Route::Turn => "via TURN".into(),
            route => route.name().into(),
        };
        let figures = format!("ping {} ms, {route}", link.round_trip.as_millis());
        rows.push((names.peer(link.peer).into(), figures));
    }
    for one in &stats.trailing {
        rows.push((
            names.peer(one.peer).to_string(),
            format!("trails by {} ms", one.behind.as_millis()),
        ));
    }
    if let Some(slow) = stats.pace.slowed_by {
        rows.push(("Speed".into(), format!("{}, for {}", stats.pace.speed, names.peer(slow))));
    } else if stats.pace.speed != Speed::NORMAL {
        rows.push(("Speed".into(), stats.pace.speed.to_string()));
    }
    rows.push(("Latency hiding (L)".into(), if hides_latency { "on" } else { "off" }.into()));

    let widths = rows.iter().map(|(label, value)| ui.width(label, SMALL) + ui.width(value, SMALL));
    let width = widths.fold(210.0, f32::max) + 40.0;
    let area =
        Rect::new(screen_width() - width - 10.0, 10.0, width, 17.0 + 23.0 * rows.len() as f32);
    ui.panel(area);
    for (row, (label, value)) in rows.iter().enumerate() {
        let y = 30.0 + 23.0 * row as f32;
        ui.text(label, vec2(area.x + 12.0, y), SMALL, FAINT);
        ui.right(value, vec2(area.right() - 12.0, y), SMALL, INK);
    }
}

fn waiting(ui: &mut Ui, table: &Table, awaited: &[Awaited]) {
    let explain = |awaited: &Awaited| {
        let why = match awaited.reason {
            WaitReason::Silent => "is not answering",
            WaitReason::Lag | WaitReason::LagPastCeiling => "is lagging",
            WaitReason::Waiting => "is waiting for somebody else",
            _ => "has a busy machine",
        };
        let countdown = awaited.dropped_in.map_or(String::new(), |left| {
            format!(" The match goes on in {} s.", left.as_secs_f32().ceil())
        });
        format!("{} {why}.{countdown}", table.names.peer(awaited.peer))
    };
    let heading = match awaited {
        [only] => format!("Waiting for {}", table.names.peer(only.peer)),
        several => format!("Waiting for {} players", several.len()),
    };
    let body: Vec<_> = awaited.iter().map(explain).collect();
    journal::status("waiting", body.join(" "));
    let has_countdown = awaited.iter().any(|awaited| awaited.dropped_in.is_some());
    let footer = ui.notice(TOP, (&heading, GOLDEN), &body, if has_countdown { 52.0 } else { 0.0 });
    if has_countdown && ui.button(columns::<3>(footer)[1], "Wait a minute", BUTTON) {
        table.session.extend_wait(EXTRA_WAIT);
    }
}

fn describe(diagnosis: &Diagnosis, names: &Names) -> Vec<String> {
    const MAX_FIELDS: usize = 3;
    let list = |peers: &[PeerId]| {
        peers.iter().map(|&peer| names.peer(peer)).collect::<Vec<_>>().join(" and ")
    };
    let (wrong, right) = (list(&diagnosis.minority), list(&diagnosis.majority));
    let mut lines = vec![format!("On tick {}, {wrong} parted from {right}.", diagnosis.tick)];
    for difference in diagnosis.differences.iter().take(MAX_FIELDS) {
        let [path, there, here] =
            [&difference.path, &difference.there, &difference.here].map(|text| plain(text, 60));
        lines.push(format!("{path} is {there} for {wrong}, {here} for {right}."));
    }
    if diagnosis.has_more || diagnosis.differences.len() > MAX_FIELDS {
        lines.push("More fields differ.".into());
    }
    lines
}
