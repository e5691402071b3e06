//! The plugin with another game, which uses what the battle does not.

use std::collections::HashMap;

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_quickmarch::*;
use quickmarch::{
    Config, DropReason, Event, PaceRequest, Session, SessionError, SignedResult, Simulation,
    Snapshot,
};
use serde::{Deserialize, Serialize};

use crate::peer::*;
use crate::sandbox::{Sprite, find, unit};

#[derive(Component, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Leaves;

#[derive(Component, Clone, PartialEq, Serialize, Deserialize)]
#[require(Leaves)]
pub struct Tree;

#[derive(Resource, Clone, PartialEq, Serialize, Deserialize)]
pub struct Winter;

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Wish {
    Winter,
    Finish,
    Cheat,
    Harvest(u32),
}

fn plant(mut commands: Commands, mut ids: ResMut<StableIds>) {
    commands.spawn((ids.allocate(), Tree));
}

fn grant(mut commands: Commands, mut tick: ResMut<CurrentTick<Wish>>) {
    for (seat, wish) in tick.commands.clone() {
        match wish {
            Wish::Winter => commands.insert_resource(Winter),
            Wish::Finish => tick.finish(),
            Wish::Harvest(apples) => tick.finish_with(apples),
            Wish::Cheat => tick.eject(seat),
        }
    }
}

/// All is added before the plugin, which must keep it.
fn garden(app: &mut App) {
    app.share_component::<Tree>("tree")
        .share_component::<Leaves>("leaves")
        .share_resource::<Winter>("winter")
        .permit_requests(|world, _| !world.contains_resource::<Winter>())
        .add_systems(LockstepLoad, plant)
        .add_systems(LockstepUpdate, grant)
        .add_plugins(LockstepPlugin::<Wish>::default());
}

fn after_wishing(wishes: &[Wish]) -> [App; 1] {
    let session = quickmarch::offline(Config::new("garden", "1").seats(1)).unwrap();
    session.set_ready(true).unwrap();
    let mut peers = [peer(garden, Lockstep::<Wish>::new(session))];
    run_until_all_see(&mut peers, |event| matches!(event, Event::Started));
    wishes.iter().for_each(|&wish| _ = session_of(&mut peers).submit(wish).unwrap());
    peers
}

fn session_of([app]: &mut [App; 1]) -> &Session<Wish> {
    app.world().resource::<Lockstep<Wish>>()
}

fn simulation(app: &mut App) -> WorldSimulation<Wish, &mut World> {
    WorldSimulation::new(app.world_mut())
}

#[test]
fn a_rematch_starts_with_nothing_shared_from_the_last() {
    let mut peers = after_wishing(&[Wish::Winter, Wish::Finish]);
    run_until_all_see(&mut peers, |event| matches!(event, Event::Finished(_)));
    assert!(peers[0].world().contains_resource::<Winter>());
    let old_tree = unit(peers[0].world(), 0).id();
    let menu = peers[0].world_mut().spawn(Sprite).id();

    session_of(&mut peers).set_ready(true).unwrap();
    run_until(&mut peers, |[app]| {
        events(app).iter().filter(|event| matches!(event, Event::Started)).count() == 2
    });
    let world = peers[0].world();
    assert!(!world.contains_resource::<Winter>());
    assert!(world.get_entity(old_tree).is_err() && world.get_entity(menu).is_ok());
    assert!(find(world, 0).is_some() && find(world, 1).is_none());
}

#[test]
fn the_rules_judge_a_pause() {
    let mut peers = after_wishing(&[Wish::Winter]);
    run_until(&mut peers, |[app]| app.world().contains_resource::<Winter>());
    session_of(&mut peers).request(PaceRequest::Pause).unwrap();
    run_until_all_see(&mut peers, |event| matches!(event, Event::Denied(_) | Event::Pace(_)));
    assert!(saw(&peers[0], |event| matches!(event, Event::Denied(PaceRequest::Pause))));
}

#[test]
fn a_system_can_eject_a_seat() {
    let mut peers = after_wishing(&[Wish::Cheat]);
    run_until_all_see(&mut peers, |event| matches!(event, Event::Ended(_)));
    let last = events(&peers[0]).last();
    assert!(matches!(last, Some(Event::Ended(SessionError::Removed(DropReason::Ejected)))));
}

#[test]
fn a_required_component_that_was_removed_stays_removed() {
    let [mut here, mut there] = [(); 2].map(|()| App::new());
    here.add_plugins(garden).world_mut().spawn((StableId(0), Tree)).remove::<Leaves>();
    let mut bytes = Vec::new();
    simulation(&mut here).snapshot(&mut bytes).unwrap();
    simulation(there.add_plugins(garden)).restore(&Snapshot::new(&bytes, "1")).unwrap();
    let tree = unit(there.world(), 0);
    assert!(tree.contains::<Tree>() && !tree.contains::<Leaves>());
}

#[test]
fn a_system_states_the_outcome_that_is_signed() {
    let mut peers = after_wishing(&[Wish::Harvest(12)]);
    run_until_all_see(&mut peers, |event| matches!(event, Event::Signed(_)));
    let Some(Event::Signed(signed)) =
        events(&peers[0]).iter().find(|it| matches!(it, Event::Signed(_)))
    else {
        panic!()
    };
    assert_eq!(SignedResult::verify(&signed.to_bytes(), &[]).unwrap().outcome.decode(), Ok(12u32));
}

#[test]
fn a_save_loads_in_a_patch_that_shares_other_types() {
    #[derive(Component, PartialEq, Serialize, Deserialize)]
    struct Apples(u32);

    let mut peers = after_wishing(&[Wish::Winter]);
    session_of(&mut peers).save().unwrap();
    run_until_all_see(&mut peers, |event| matches!(event, Event::Saved(_)));
    let Some(Event::Saved(save)) =
        events(&peers[0]).iter().find(|it| matches!(it, Event::Saved(_)))
    else {
        panic!()
    };

    let mut patched = App::new();
    patched
        .add_plugins(LockstepPlugin::<Wish>::default())
        .share_component::<Apples>("apples")
        .share_component::<Tree>("tree")
        .share_resource::<Winter>("winter");
    simulation(&mut patched).restore(&save.snapshot()).unwrap();
    let tree = unit(patched.world(), 0);
    assert!(tree.contains::<Tree>() && !tree.contains::<Apples>());
    assert!(patched.world().contains_resource::<Winter>());
}

#[test]
fn a_filled_hash_map_is_refused_by_name_when_the_match_loads() {
    #[derive(Component, PartialEq, Serialize, Deserialize)]
    struct Nest {
        eggs: HashMap<u8, u8>,
    }
    let with_nest = |app: &mut App| {
        let build = |mut commands: Commands, mut ids: ResMut<StableIds>| {
            commands.spawn((ids.allocate(), Nest { eggs: [(1, 2), (3, 4)].into() }));
        };
        app.add_plugins(LockstepPlugin::<Wish>::default())
            .share_component::<Nest>("nest")
            .add_systems(LockstepLoad, build);
    };
    let config = Config::new("garden", "1");
    let mut peers = sessions::<Wish>([config.clone(), config])
        .map(|session| peer(with_nest, Lockstep::new(session)));

    let is_refusal = |event: &Event| match event {
        Event::Ended(SessionError::Game(error)) => {
            ["\"nest\"", "`eggs`", "HashMap"].iter().all(|part| error.to_string().contains(part))
        }
        _ => false,
    };
    run_until(&mut peers, |peers| peers.iter().any(|app| saw(app, is_refusal)));
    assert!(!peers.iter().any(|app| saw(app, |event| matches!(event, Event::Started))));
}

#[test]
#[should_panic(expected = "cannot share \"tree\"")]
fn two_components_cannot_have_one_name() {
    App::new().share_component::<Tree>("tree").share_component::<Leaves>("tree");
}
