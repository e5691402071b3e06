//! An `App` with a session, whose frames a test runs.

use std::time::{Duration, Instant};

use bevy_app::{App, Plugins, Update};
use bevy_ecs::prelude::*;
use bevy_quickmarch::{Lockstep, PlayerCommand, SessionEvent};
use quickmarch::{Config, Event, Finished, Session};

/// Only a test that has failed waits this long.
pub const PATIENCE: Duration = Duration::from_secs(45);

/// All that has reached a system as a message.
#[derive(Resource, Default)]
struct Log(Vec<Event>);

pub fn peer<C: PlayerCommand, M>(game: impl Plugins<M>, session: Lockstep<C>) -> App {
    let mut app = App::new();
    app.add_plugins(game).insert_resource(session).init_resource::<Log>();
    app.add_systems(Update, |mut events: MessageReader<SessionEvent>, mut log: ResMut<Log>| {
        log.0.extend(events.read().map(|event| event.0.clone()));
    });
    app
}

/// A host and its guest on loopback, both ready.
pub fn sessions<C: PlayerCommand>([for_host, for_guest]: [Config; 2]) -> [Session<C>; 2] {
    let host = quickmarch::host("127.0.0.1:0", for_host).unwrap();
    let guest = quickmarch::join(&host.local_address().unwrap().to_string(), for_guest).unwrap();
    let both = [host, guest];
    both.iter().for_each(|session| session.set_ready(true).unwrap());
    both
}

pub fn events(app: &App) -> &[Event] {
    &app.world().resource::<Log>().0
}

pub fn saw(app: &App, is_it: impl Fn(&Event) -> bool) -> bool {
    events(app).iter().any(is_it)
}

pub fn finish(app: &App) -> Option<&Finished> {
    events(app)
        .iter()
        .find_map(|event| if let Event::Finished(end) = event { Some(end) } else { None })
}

/// Runs frames on all the peers until the condition holds.
#[track_caller]
pub fn run_until<const N: usize>(peers: &mut [App; N], condition: impl Fn(&[App; N]) -> bool) {
    let began = Instant::now();
    while !condition(peers) {
        assert!(began.elapsed() < PATIENCE, "gave up after {:#?}", peers.each_ref().map(events));
        std::thread::sleep(Duration::from_millis(4));
        peers.iter_mut().for_each(App::update);
    }
}

#[track_caller]
pub fn run_until_all_see<const N: usize>(peers: &mut [App; N], is_it: fn(&Event) -> bool) {
    run_until(peers, |peers| peers.iter().all(|app| saw(app, is_it)));
}
