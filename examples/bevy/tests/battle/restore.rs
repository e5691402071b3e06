//! What a restore does to a world that is in use.

use bevy_ecs::prelude::*;
use bevy_quickmarch::StableId;
use quickmarch::{Simulation, Snapshot};
use quickmarch_bevy_example::battle::{Health, Marching, Position, Score};

use crate::sandbox::*;

fn three_units() -> Sandbox {
    let mut game = sandbox();
    step(&mut game, [0, 1, 2].map(|x| (LEFT, recruit(x, 0))));
    step(&mut game, [(LEFT, march(0, 0, 90))]);
    game
}

#[test]
fn survivors_keep_their_entities_and_local_components() {
    let mut game = three_units();
    let saved = snapshot(&game);
    let survivors = [0, 1].map(|id| unit_mut(&mut game.world, id).insert(Sprite).id());
    let scenery = game.world.spawn(Sprite).id();

    unit_mut(&mut game.world, 0).remove::<Marching>();
    unit_mut(&mut game.world, 2).despawn();
    game.world.remove_resource::<Score>();
    game.world.insert_resource(Score::up_to(5));
    step(&mut game, [(LEFT, march(1, 90, 0)), (LEFT, recruit(3, 0))]);
    let upstart = unit(&game.world, 3).id();
    let its_banner = game.world.spawn((Sprite, ChildOf(upstart))).id();

    restore(&mut game, &saved);
    assert_eq!(snapshot(&game), saved);
    assert_eq!([0, 1].map(|id| unit(&game.world, id).id()), survivors);
    for kept in [survivors[0], survivors[1], scenery] {
        assert!(game.world.entity(kept).contains::<Sprite>());
    }
    assert!(game.world.get_entity(upstart).is_err() && game.world.get_entity(its_banner).is_err());
    assert_eq!(
        [0, 1, 2].map(|id| unit(&game.world, id).contains::<Marching>()),
        [true, false, false]
    );
}

#[test]
fn only_what_differs_is_marked_as_changed() {
    let mut game = three_units();
    let saved = snapshot(&game);
    step(&mut game, []);
    game.world.clear_trackers();

    restore(&mut game, &saved);
    let world = &mut game.world;
    let mut moved = world.query_filtered::<&StableId, Changed<Position>>();
    assert_eq!(moved.iter(world).collect::<Vec<_>>(), [&StableId(0)]);
    assert_eq!(world.query_filtered::<(), Changed<Health>>().iter(world).count(), 0);
    assert!(!world.is_resource_changed::<Score>());
}

#[test]
fn a_damaged_snapshot_changes_nothing() {
    let other = snapshot(&three_units());
    let mut game = sandbox();
    let before = snapshot(&game);
    assert!(game.restore(&Snapshot::new(&other[..other.len() - 1], "1")).is_err());
    assert_eq!(snapshot(&game), before);
}

#[test]
#[should_panic(expected = "two entities have StableId(1)")]
fn an_id_cannot_be_copied_to_another_entity() {
    three_units().world.spawn(StableId(1));
}
