//! What the page's script can call. Points are in the world's units.

use quickmarch::SeatId;
use quickmarch::math::{Fixed, Vec2};
use skirmish::{Order, World};
use wasm_bindgen::prelude::*;

use crate::battle::Command;
use crate::controls::{self, Selection};
use crate::scene::Scene;
use crate::{Client, Options};

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console)]
    fn error(text: &str);
}

#[wasm_bindgen(start)]
fn start() {
    std::panic::set_hook(Box::new(|panic| error(&panic.to_string())));
}

#[wasm_bindgen]
pub struct Player {
    client: Client,
    selection: Selection,
}

#[wasm_bindgen]
impl Player {
    /// Takes the names of options, each followed by its value.
    #[wasm_bindgen(constructor)]
    pub fn new(options: Vec<String>) -> Result<Self, JsError> {
        let mut pairs = options.as_chunks().0.iter();
        let options =
            pairs.try_fold(Options::default(), |all, [name, value]| all.with(name, value));
        let options = options.map_err(|error| JsError::new(&error.to_string()))?;
        Ok(Self { client: Client::open(options)?, selection: Selection::default() })
    }

    pub fn frame(&mut self, bot_plays: bool) -> Vec<String> {
        self.client.bot_plays = bot_plays;
        self.client.frame()
    }

    pub fn status(&self) -> String {
        self.client.status()
    }

    pub fn waiting(&self) -> Option<String> {
        self.client.waiting()
    }

    pub fn is_over(&self) -> bool {
        self.client.success.is_some()
    }

    /// Whether a ticket is of no more use. A session can also end while its match goes on.
    pub fn has_seen_the_end(&self) -> bool {
        self.client.has_seen_the_end
    }

    pub fn ticket(&self) -> Option<String> {
        self.client.session.ticket().map(|ticket| hex::encode(ticket.to_bytes()))
    }

    /// As JSON.
    pub fn scene(&self) -> Option<String> {
        let world = &self.client.battle.as_ref()?.world;
        serde_json::to_string(&Scene::of(world, self.client.seat, &self.selection)).ok()
    }

    pub fn select(&mut self, x1: f32, y1: f32, x2: f32, y2: f32) {
        if let Some((world, seat)) = self.side() {
            self.selection = Selection::between(world, seat, point(x1, y1), point(x2, y2));
        }
    }

    pub fn order(&self, x: f32, y: f32) {
        self.give(|world, seat| self.selection.order_at(world, seat, point(x, y)));
    }

    pub fn build(&self, x: f32, y: f32) {
        self.give(|_, _| self.selection.build_at(point(x, y)));
    }

    pub fn train(&self, kind: &str) {
        if let Ok(kind) = serde_json::from_value(kind.into()) {
            self.give(|world, seat| controls::train(world, seat, kind));
        }
    }

    pub fn say(&self, text: &str) -> String {
        self.client.say(text)
    }

    pub fn end_match(&self) {
        _ = self.client.session.submit(Command::End);
    }

    pub fn leave(&self) {
        self.client.session.leave();
    }
}

impl Player {
    fn side(&self) -> Option<(&World, SeatId)> {
        Some((&self.client.battle.as_ref()?.world, self.client.seat?))
    }

    /// A click while this player is not in the match does nothing.
    fn give(&self, order: impl FnOnce(&World, SeatId) -> Option<Order>) {
        if let Some(order) = self.side().and_then(|(world, seat)| order(world, seat)) {
            _ = self.client.session.submit(Command::Order(order));
        }
    }
}

fn point(x: f32, y: f32) -> Vec2 {
    let [x, y] = [x, y].map(|it| Fixed::checked_from_num(it.clamp(-1e4, 1e4)).unwrap_or_default());
    Vec2::new(x, y)
}
