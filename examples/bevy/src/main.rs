//! Two bots fight a battle over UDP, in one process or in two.

use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use bevy_app::{App, AppExit, ScheduleRunnerPlugin, Update};
use bevy_ecs::prelude::*;
use bevy_quickmarch::{Lockstep, SessionEvent};
use quickmarch::{Event, Finished, GameError, SeatId, Session};
use quickmarch_bevy_example::battle::{Battle, Order, Score};
use quickmarch_bevy_example::bot;

const USAGE: &str = "usage: battle [host [ADDRESS] | join ADDRESS]";
const KILLS_TO_WIN: u32 = 10;
const FRAME: Duration = Duration::from_millis(8);

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => play_both_sides(),
        ["host"] => host("127.0.0.1:7000").and_then(play).map(drop),
        ["host", address] => host(address).and_then(play).map(drop),
        ["join", address] => join(address).and_then(play).map(drop),
        _ => Err(USAGE.into()),
    };
    result
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn play_both_sides() -> Result<(), GameError> {
    let host = host("127.0.0.1:0")?;
    let guest = join(&address_of(&host))?;
    let guest = std::thread::spawn(|| play(guest));
    let (ours, theirs) = (play(host)?, guest.join().expect("the guest panicked")?);
    assert_eq!((ours.tick, ours.checksum), (theirs.tick, theirs.checksum));
    println!("both peers agree");
    Ok(())
}

fn host(address: &str) -> Result<Session<Order>, GameError> {
    let session = quickmarch::host(address, Battle::config(KILLS_TO_WIN))?;
    println!("hosting at {}", address_of(&session));
    Ok(session)
}

fn join(address: &str) -> Result<Session<Order>, GameError> {
    Ok(quickmarch::join(address, Battle::config(KILLS_TO_WIN))?)
}

fn address_of(session: &Session<Order>) -> String {
    session.local_address().expect("a session on UDP has an address").to_string()
}

/// `App::run` consumes the world, so the result leaves it by a channel.
#[derive(Resource)]
struct Outcome(mpsc::Sender<Result<Finished, GameError>>);

fn play(session: Session<Order>) -> Result<Finished, GameError> {
    session.set_ready(true)?;
    let (sender, outcome) = mpsc::channel();
    App::new()
        .add_plugins((ScheduleRunnerPlugin::run_loop(FRAME), Battle, bot::plugin))
        .insert_resource(Lockstep::new(session))
        .insert_resource(Outcome(sender))
        .add_systems(Update, follow_the_match)
        .run();
    outcome.recv()?
}

fn follow_the_match(
    mut events: MessageReader<SessionEvent>,
    mut exit: MessageWriter<AppExit>,
    score: Option<Res<Score>>,
    outcome: Res<Outcome>,
) {
    for SessionEvent(event) in events.read() {
        let result = match event {
            Event::Finished(end) if end.agreed => {
                let score = score.as_ref().expect("a match that has finished was loaded");
                let [left, right] = [0, 1].map(|seat| score.kills_of(SeatId(seat)));
                println!("{left} kills to {right} on tick {}, checksum {}", end.tick, end.checksum);
                Ok(end.clone())
            }
            Event::Finished(end) => {
                Err(format!("the end on tick {} is {}", end.tick, end.result).into())
            }
            Event::Aborted { reason, .. } => Err(format!("no match: the host {reason}").into()),
            Event::Missed => Err("the match ended without this peer".into()),
            Event::Ended(error) => Err(error.clone().into()),
            Event::Diagnosed(diagnosis) => {
                eprintln!("{diagnosis}");
                continue;
            }
            _ => continue,
        };
        outcome.0.send(result).expect("`play` is waiting for it");
        exit.write(AppExit::Success);
        return;
    }
}
