//! What the players say, and what the game tells them.

use std::collections::VecDeque;
use std::fmt::Display;

use macroquad::prelude::*;
use quickmarch::{Delivery, PeerId, SeatId};
use serde::{Deserialize, Serialize};

use crate::battle::Session;
use crate::journal;
use crate::names::Names;
use crate::ui::theme::{BODY, GOLDEN, INK, PANEL, seat_colour};
use crate::ui::{Edit, Field, Ui, rounded, text};

pub const HINT: &str = "Press Enter to chat";
/// How long a line stays over the battlefield.
pub const LINGER_SECONDS: f64 = 12.0;
const MAX_SPEECH: usize = 120;
const MAX_LINE: usize = 400;
const MAX_LINES: usize = 30;
const ROW: f32 = 24.0;

/// Spoken lines go into the replay in this form.
#[derive(Clone, Serialize, Deserialize)]
pub struct Line {
    speaker: Option<SeatId>,
    text: String,
}

#[derive(Default)]
pub struct Chat {
    lines: VecDeque<(Line, f64)>,
    draft: String,
}

impl Chat {
    pub fn add(&mut self, line: Line) {
        let text = text::plain(&line.text, MAX_LINE);
        journal::note(format_args!("chat {text}"));
        self.lines.push_front((Line { text, ..line }, get_time()));
        self.lines.truncate(MAX_LINES);
    }

    pub fn announce(&mut self, news: impl Display) {
        self.add(Line { speaker: None, text: news.to_string() });
    }

    pub fn report<T>(&mut self, outcome: Result<T, impl Display>) {
        if let Err(error) = outcome {
            self.announce(format_args!("That failed: {error}"));
        }
    }

    pub fn hear(&mut self, from: PeerId, speech: &str, names: &Names, session: &Session) {
        let text = format!("{}: {}", names.peer(from), text::plain(speech, MAX_SPEECH));
        let line = Line { speaker: names.seat_of(from), text };
        // In the lobby nothing is being recorded.
        _ = session.annotate(&line);
        self.add(line);
    }

    pub fn compose(&mut self, ui: &mut Ui, area: Rect, names: &Names, session: &Session) {
        let edit = ui.field(area, Field { hint: HINT, text: &mut self.draft, limit: MAX_SPEECH });
        if edit == Some(Edit::Entered)
            && let Some(own) = session.own_id()
            && let speech = std::mem::take(&mut self.draft)
            && !speech.trim().is_empty()
        {
            match session.send(&speech, Delivery::Reliable) {
                Ok(()) => self.hear(own, &speech, names, session),
                failure => self.report(failure),
            }
        }
    }

    /// Fills `area` from the bottom up with the lines of the last so many seconds.
    pub fn draw(&self, ui: &Ui, area: Rect, seconds: f64) {
        let recent = self.lines.iter().take_while(|(_, since)| get_time() - since < seconds);
        let rows = recent.flat_map(|(line, _)| {
            ui.wrap(&line.text, area.w - 24.0, BODY)
                .into_iter()
                .rev()
                .map(|row| (line.speaker, row))
        });
        for (index, (speaker, row)) in rows.take((area.h / ROW) as usize).enumerate() {
            let y = area.bottom() - (index + 1) as f32 * ROW;
            rounded(Rect::new(area.x, y, ui.width(&row, BODY) + 22.0, ROW - 1.0), 4.0, PANEL);
            draw_rectangle(area.x, y + 2.0, 4.0, ROW - 5.0, speaker.map_or(GOLDEN, seat_colour));
            let colour = if speaker.is_some() { INK } else { GOLDEN };
            ui.text(&row, vec2(area.x + 12.0, y + ROW / 2.0), BODY, colour);
        }
    }
}
