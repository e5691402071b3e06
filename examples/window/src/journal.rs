//! What `--journal` prints: a line for each thing that happens, so that a script can follow the game.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Write;
use std::sync::{Mutex, OnceLock};

use macroquad::prelude::*;
use skirmish::{BuildingKind, Order, Task, World};

use crate::ui::input::Input;
use crate::ui::screen;
use crate::ui::theme::MARKER;
use crate::view::camera::{Camera, to_float};
use crate::view::scene::Scene;

/// No unit of a small group is sent further than this from the point that was clicked.
const FORMATION_RADIUS: f32 = 5.0;

/// Starts each line, since the two windows of a duel share their output.
static AUTHOR: OnceLock<String> = OnceLock::new();
static STATUSES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

pub fn open(author: &str) {
    AUTHOR.get_or_init(|| author.into());
}

pub fn note(line: impl Display) {
    if let Some(author) = AUTHOR.get() {
        // The game goes on if the reader has gone.
        _ = writeln!(std::io::stdout(), "{author} {line}");
    }
}

/// Notes how something stands, if that has changed.
pub fn status(topic: &str, value: impl Display) {
    if AUTHOR.get().is_some()
        && let (Ok(mut statuses), value) = (STATUSES.lock(), value.to_string())
        && statuses.insert(topic.into(), value.clone()).as_ref() != Some(&value)
    {
        note(format_args!("{topic} {value}"));
    }
}

/// Notes what the orders that have run are doing in the confirmed state.
pub fn survey(world: &World) {
    for (seat, _) in world.players().filter(|_| AUTHOR.get().is_some()) {
        let units = world.units().iter().filter(|unit| unit.owner == seat);
        let buildings = world.buildings().iter().filter(|building| building.owner == seat);
        let marching = units.filter(|unit| matches!(unit.task, Task::Move(_))).count();
        let barracks = buildings.clone().filter(|it| it.kind == BuildingKind::Barracks).count();
        let queued: usize = buildings.map(|building| building.queue.len()).sum();
        let facts = format_args!("marching={marching} barracks={barracks} queued={queued}");
        status(&format!("seat{seat}"), facts);
    }
}

/// Notes what the frame that has just been drawn shows of an order: whether the very pixel has the
/// marker's colour, and how many units are drawn obeying it.
pub fn witness(order: &Order, scene: &Scene, camera: &Camera, input: &Input) {
    let (verb, units, goal) = match order {
        _ if AUTHOR.get().is_none() => return,
        Order::Move { units, to } => ("move", units, to_float(*to)),
        Order::Build { units, at, .. } => ("build", units, to_float(*at)),
        _ => return,
    };
    let obeying = units.iter().filter_map(|&id| scene.figure(id)).filter(|figure| {
        matches!(figure.unit.task, Task::Move(to) | Task::Build(_, to)
            if to_float(to).distance(goal) < FORMATION_RADIUS)
    });
    let image = get_screen_data();
    let at = camera.pixel(goal) / screen();
    // The rows of the frame buffer run upwards.
    let (x, y) = (at.x * image.width() as f32, (1.0 - at.y) * image.height() as f32);
    let is_marked = camera.sees(goal, -0.5)
        && image.get_pixel(x as u32, y as u32).to_vec().abs_diff_eq(MARKER.to_vec(), 0.01);
    note(format_args!(
        "drew {verb} frames_late={} marker={is_marked} obeying={}/{}",
        input.frame - input.gesture_frame,
        obeying.count(),
        units.len()
    ));
}
