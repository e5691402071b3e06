//! Two peers on loopback.

use std::fs::File;
use std::path::Path;

use bevy_app::{App, AppExit, Last, Update};
use bevy_ecs::prelude::*;
use bevy_quickmarch::*;
use quickmarch::{
    Change, Config, DropReason, Event, Finished, Recording, Replay, SeatId, Session, TickNumber,
    Ticket,
};
use quickmarch_bevy_example::battle::{Battle, BattleSystems, Health, Order, Score};
use quickmarch_bevy_example::bot;

use crate::peer::*;
use crate::sandbox::*;

const HOST: usize = 0;
const GUEST: usize = 1;

#[test]
fn a_planted_change_is_named_and_repaired() {
    let mut peers = start();
    // Unit 0 stands far from the fight, so that it lives to show the change.
    submit(&mut peers[GUEST], recruit(0, 0));
    run_until(&mut peers, |[_, guest]| find(guest.world(), 0).is_some());
    for app in &mut peers {
        (0..8).for_each(|y| submit(app, recruit(50, 46 + y)));
    }
    run_until(&mut peers, |[_, guest]| find(guest.world(), 16).is_some());

    let mut victim = unit_mut(peers[GUEST].world_mut(), 0);
    victim.insert(Sprite).get_mut::<Health>().unwrap().current = 7;
    let victim = victim.id();
    run_until_all_see(&mut peers, |event| matches!(event, Event::Diagnosed(_)));
    for (index, app) in peers.iter().enumerate() {
        let diagnosis = events(app).iter().find_map(|event| match event {
            Event::Diagnosed(diagnosis) => Some(diagnosis),
            _ => None,
        });
        let diagnosis = diagnosis.unwrap();
        let [difference] = &diagnosis.differences[..] else { panic!("{diagnosis}") };
        assert_eq!(difference.path, "entities[0].health.current");
        assert_eq!((&*difference.here, &*difference.there), ("30", "7"));
        assert_eq!(diagnosis.report.is_some(), index == GUEST);
    }

    run_until_all_see(&mut peers, |event| matches!(event, Event::Repaired(_)));
    let victim = peers[GUEST].world().entity(victim);
    assert_eq!(victim.get(), Some(&Health::FULL));
    assert!(victim.contains::<Sprite>());
    end_in_agreement(GUEST, &mut peers);
}

#[test]
fn a_guest_that_crashed_comes_back_in_a_fresh_app() {
    crash_and_rejoin(GUEST, RIGHT);
}

#[test]
fn a_host_that_crashed_comes_back_in_a_fresh_app() {
    crash_and_rejoin(HOST, LEFT);
}

fn crash_and_rejoin(victim: usize, seat: SeatId) {
    let survivor = 1 - victim;
    // With no thread, a session that nobody calls is as silent as a dead process.
    let mut peers = connect([HOST, GUEST].map(|peer| config().background_thread(peer != victim)));
    peers.iter_mut().for_each(bot::plugin);
    run_until(&mut peers, |peers| kills(&peers[victim], seat) > 0);

    let ticket = events(&peers[victim]).iter().rev().find_map(|event| match event {
        Event::Ticket(ticket) => Some(ticket.to_bytes()),
        _ => None,
    });
    // Dropping it would say goodbye.
    std::mem::forget(peers[victim].world_mut().remove_resource::<Lockstep<Order>>());
    let ticket = Ticket::from_bytes(&ticket.unwrap()).unwrap();
    peers[victim] = battler(quickmarch::rejoin(&ticket, config()).unwrap());
    bot::plugin(&mut peers[victim]);

    run_until(&mut peers, |peers| saw(&peers[victim], |it| matches!(it, Event::Rejoined { .. })));
    assert!(saw(&peers[victim], |event| matches!(event, Event::Restored { .. })));
    assert_eq!(drops(&peers[survivor]), [(seat, DropReason::Restarted)]);

    let kills_on_return = kills(&peers[victim], seat);
    run_until(&mut peers, |peers| kills(&peers[survivor], seat) > kills_on_return);
    end_in_agreement(victim, &mut peers);
    assert!(!peers.iter().any(|app| saw(app, |event| matches!(event, Event::Desync(_)))));
}

#[test]
fn an_app_that_exits_says_goodbye() {
    let mut peers = start();
    peers[GUEST].add_systems(Last, |world: &mut World| _ = world.write_message(AppExit::Success));
    peers[GUEST].update();
    assert!(!peers[GUEST].world().contains_resource::<Lockstep<Order>>());
    run_until(&mut peers, |[host, _]| !drops(host).is_empty());
    assert_eq!(drops(&peers[HOST]), [(RIGHT, DropReason::Left)]);
}

#[test]
fn a_replay_verifies_and_seeks_in_another_world() {
    let path =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{}.replay", std::process::id()));
    let mut file = Some(File::create(&path).unwrap());
    let mut peers = connect([config(), config()]);
    peers.iter_mut().for_each(bot::plugin);
    let record = move |mut events: MessageReader<SessionEvent>, it: Res<Lockstep<Order>>| {
        if events.read().any(|event| matches!(event.0, Event::Loading(_))) {
            it.record(Recording::new(file.take().unwrap())).unwrap();
        }
    };
    peers[GUEST].add_systems(Update, record);
    run_until(&mut peers, |[host, _]| kills(host, LEFT) > 0);
    let end = end_in_agreement(GUEST, &mut peers);
    run_until(&mut peers, |[_, guest]| saw(guest, |event| matches!(event, Event::Recorded)));

    let mut replay = Replay::open(std::io::Cursor::new(std::fs::read(&path).unwrap())).unwrap();
    std::fs::remove_file(path).unwrap();
    let mut viewer = App::new();
    viewer.add_plugins(Battle);
    let mut game = WorldSimulation::<Order, _>::new(viewer.world_mut());
    replay.verify(&mut game, |_| {}).unwrap();
    assert_eq!(checksum(&game), end.checksum);

    assert_eq!(replay.seek(&mut game, TickNumber(0)).unwrap(), TickNumber(0));
    assert_eq!(game.world.query::<&Health>().iter(game.world).count(), 0);
    replay.seek(&mut game, end.tick).unwrap();
    assert_eq!(checksum(&game), end.checksum);
}

/// A starved machine must not pass for a dead one.
fn config() -> Config {
    Battle::config(ENDLESS).connect_timeout(PATIENCE).silence_timeout(PATIENCE)
}

#[derive(Resource, Default)]
struct Drops(Vec<(SeatId, DropReason)>);

fn battler(session: Session<Order>) -> App {
    fn note_drops(tick: Res<CurrentTick<Order>>, mut drops: ResMut<Drops>) {
        for change in &tick.changes {
            if let &Change::Dropped { seat, reason, .. } = change {
                drops.0.push((seat, reason));
            }
        }
    }
    let mut app = peer(Battle, Lockstep::new(session));
    app.init_resource::<Drops>().add_systems(LockstepUpdate, note_drops.after(BattleSystems));
    app
}

fn connect(configs: [Config; 2]) -> [App; 2] {
    let mut peers = sessions(configs).map(battler);
    // So that no unit is the same `Entity` on both.
    (0..100).for_each(|_| _ = peers[GUEST].world_mut().spawn(Sprite));
    peers
}

fn start() -> [App; 2] {
    let mut peers = connect([config(), config()]);
    run_until_all_see(&mut peers, |event| matches!(event, Event::Started));
    peers
}

fn submit(app: &mut App, order: Order) {
    app.world_mut().resource_mut::<Lockstep<Order>>().submit(order).unwrap();
}

fn kills(app: &App, seat: SeatId) -> u32 {
    app.world().get_resource::<Score>().map_or(0, |score| score.kills_of(seat))
}

fn drops(app: &App) -> &[(SeatId, DropReason)] {
    &app.world().resource::<Drops>().0
}

#[track_caller]
fn end_in_agreement(loser: usize, peers: &mut [App; 2]) -> Finished {
    submit(&mut peers[loser], Order::Surrender);
    run_until(peers, |peers| peers.iter().all(|app| finish(app).is_some()));
    let end = finish(&peers[HOST]).unwrap().clone();
    for app in peers {
        assert!(finish(app).is_some_and(|own| own.agreed && own.tick == end.tick));
        assert_eq!(checksum(&WorldSimulation::<Order, _>::new(app.world_mut())), end.checksum);
    }
    end
}
