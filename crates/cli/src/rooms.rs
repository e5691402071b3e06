//! `rooms`: the public matches on a room server.

use std::process::ExitCode;

use clap::Args;
use quickmarch::Config;
use quickmarch::listing::{self, ListError, Room};
use serde_json::{Value, json};

use crate::output::{Output, complain};
use crate::play::GAME;

#[derive(Args)]
pub struct Rooms {
    /// The room server, such as ws://example.org:3536
    #[arg(long, value_name = "URL")]
    rooms: String,
    /// The game whose rooms are listed
    #[arg(long, value_name = "NAME", default_value = GAME)]
    game: String,
    /// Its version
    #[arg(long, value_name = "VERSION", default_value = env!("CARGO_PKG_VERSION"))]
    game_version: String,
}

pub fn run(args: &Rooms, output: Output) -> ExitCode {
    let config = Config::new(&args.game, &args.game_version).room_server(&args.rooms);
    let rooms = match listing::rooms(&config) {
        Ok(rooms) => rooms,
        Err(error) => return fail(&error, output),
    };
    let mut lines: Vec<_> = rooms.iter().map(describe).collect();
    if rooms.is_empty() {
        lines.push("No open rooms. A host is listed only with --public.".into());
    }
    output.show(&json!({ "rooms": rooms.iter().map(to_json).collect::<Vec<_>>() }), &lines);
    ExitCode::SUCCESS
}

/// What the server is to blame for is a failure. Anything else is bad input.
pub fn fail(error: &ListError, output: Output) -> ExitCode {
    let cause = match error {
        ListError::NotOffered => "not_offered",
        ListError::Unreachable { .. } => "unreachable",
        _ => return output.refuse(&error.to_string()),
    };
    output.print_json(&json!({ "error": error.to_string(), "cause": cause }));
    complain(&error.to_string());
    ExitCode::FAILURE
}

fn to_json(room: &Room) -> Value {
    json!({
        "code": room.code.to_string(),
        "host": room.host_name,
        "host_key": room.host_key.to_string(),
        "players": room.players,
        "seats": room.seats,
        "password": room.has_password,
        "details": room.details,
    })
}

/// The name comes last, where it cannot pass for any other field.
fn describe(room: &Room) -> String {
    let Room { code, host_name, players, seats, has_password, .. } = room;
    let lock = if *has_password { ", password" } else { "" };
    format!("{code}  {players} of {seats} players{lock}, hosted by {host_name}")
}
