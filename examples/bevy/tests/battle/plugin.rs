//! The glue with another game, which uses what the battle does not.

use bevy_app::App;
use bevy_ecs::prelude::*;
use quickmarch::{
    Config, DropReason, Event, MatchSetup, PaceRequest, Petition, Session, SessionError,
};
use quickmarch_bevy_example::lockstep::*;
use quickmarch_bevy_example::{shared_components, shared_resources};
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

shared_components! { pub struct Plant { leaves: Leaves, tree: Tree } }
shared_resources! { pub struct Weather { winter: Winter } }

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Wish {
    Winter,
    Finish,
    Cheat,
}

struct Garden;

impl Rules for Garden {
    type Command = Wish;
    type Components = Plant;
    type Resources = Weather;

    fn load(world: &mut World, _: &MatchSetup) {
        let id = world.resource_mut::<StableIds>().allocate();
        world.spawn((id, Tree));
    }

    fn permits(world: &World, _: &Petition) -> bool {
        !world.contains_resource::<Winter>()
    }
}

fn grant(mut commands: Commands, mut tick: ResMut<CurrentTick<Garden>>) {
    for (seat, wish) in tick.commands.clone() {
        match wish {
            Wish::Winter => commands.insert_resource(Winter),
            Wish::Finish => tick.finish(),
            Wish::Cheat => tick.eject(seat),
        }
    }
}

/// Its system is added before the plugin, which must keep it.
fn garden(app: &mut App) {
    app.add_systems(LockstepUpdate, grant).add_plugins(LockstepPlugin::<Garden>::default());
}

fn after_wishing(wishes: &[Wish]) -> [App; 1] {
    let session = quickmarch::offline(Config::new("garden", "1").seats(1)).unwrap();
    session.set_ready(true).unwrap();
    let mut peers = [peer(garden, Lockstep::<Garden>::new(session))];
    run_until_all_see(&mut peers, |event| matches!(event, Event::Started));
    wishes.iter().for_each(|&wish| _ = session_of(&mut peers).submit(wish).unwrap());
    peers
}

fn session_of([app]: &mut [App; 1]) -> &mut Session<Wish> {
    app.world_mut().resource_mut::<Lockstep<Garden>>().into_inner().session()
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
    SharedState::<Garden>::read(here.world()).write(there.add_plugins(garden).world_mut());
    let tree = unit(there.world(), 0);
    assert!(tree.contains::<Tree>() && !tree.contains::<Leaves>());
}
