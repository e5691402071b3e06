//! Worlds that differ in all that is local agree on all that is shared.

use std::time::Duration;

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_ecs::system::ScheduleSystem;
use bevy_quickmarch::{LockstepUpdate, StableId, StableIds};
use quickmarch::math::Rng;
use quickmarch::{SyncCause, SyncError, SyncTest};
use quickmarch_bevy_example::battle::{BattleSystems, Dice, Health, Score};

use crate::sandbox::*;

#[test]
fn the_battle_passes_the_sync_test() {
    let (mut rng, mut kills) = (Rng::new(1), 0);
    let result = SyncTest::new(sandbox).ticks(120).run(|game, _| {
        kills = game.world.resource::<Score>().kills_of(LEFT);
        brawl(&mut rng, &game.world)
    });
    result.unwrap();
    assert!(kills >= 10, "{kills} kills exercise too little");
}

#[test]
fn local_entities_and_components_change_the_query_order_and_not_the_state() {
    let (mut plain, mut dressed) = (sandbox(), sandbox());
    let (mut rng, mut other_orders, mut other_entities) = (Rng::new(2), 0, 0);
    for tick in 0..200 {
        let orders = brawl(&mut rng, &plain.world);
        step(&mut plain, orders);
        step(&mut dressed, orders);
        assert_eq!(checksum(&plain), checksum(&dressed), "on tick {tick}");

        let [here, there] = [&plain, &dressed].map(|game| units_of(&game.world));
        other_entities += u32::from(here != there);
        other_orders += u32::from(query_order(&mut plain) != query_order(&mut dressed));
        dressed.world.spawn(Sprite);
        if let Some(&(_, selected)) = rng.choose(&there) {
            dressed.world.entity_mut(selected).insert(Sprite);
        }
    }
    assert!(other_orders > 100 && other_entities > 100, "{other_orders}, {other_entities}");
}

#[test]
fn the_sync_test_finds_a_rule_that_follows_the_query_order() {
    fn bless(mut dice: ResMut<Dice>, mut units: Query<&mut Health>) {
        units.iter_mut().for_each(|mut health| health.max += dice.0.below(100));
    }
    assert_eq!(cause_with(|app| add_last(app, bless)), SyncCause::HiddenState);
}

#[test]
fn the_sync_test_finds_a_component_that_is_not_listed() {
    #[derive(Component)]
    struct Blessed;

    fn bless(mut commands: Commands, mut units: Query<(Entity, &mut Health), Without<Blessed>>) {
        for (unit, mut health) in &mut units {
            health.max += 1;
            commands.entity(unit).insert(Blessed);
        }
    }
    assert_eq!(cause_with(|app| add_last(app, bless)), SyncCause::HiddenState);
}

#[test]
fn the_sync_test_finds_a_rule_that_relies_on_change_detection() {
    fn bless(mut units: Query<&mut Health, Added<StableId>>) {
        units.iter_mut().for_each(|mut health| health.max += 1);
    }
    assert_eq!(cause_with(|app| add_last(app, bless)), SyncCause::HiddenState);
}

#[test]
#[should_panic(expected = "conflicting data access")]
fn a_rule_with_no_place_in_the_order_is_refused() {
    let heal = |mut units: Query<&mut Health>| units.iter_mut().for_each(|mut it| it.current += 1);
    step(&mut sandbox_with(|app| _ = app.add_systems(LockstepUpdate, heal)), []);
}

fn add_last<M>(app: &mut App, rule: impl IntoScheduleConfigs<ScheduleSystem, M>) {
    app.add_systems(LockstepUpdate, rule.after(BattleSystems));
}

fn cause_with(bug: fn(&mut App)) -> SyncCause {
    let mut rng = Rng::new(1);
    let test = SyncTest::new(|| sandbox_with(bug)).ticks(120).delay(Duration::ZERO);
    match test.run(|game, _| brawl(&mut rng, &game.world)) {
        Err(SyncError::Diverged { cause, .. }) => cause,
        other => panic!("the bug went unseen: {other:?}"),
    }
}

fn units_of(world: &World) -> Vec<(StableId, Entity)> {
    world.resource::<StableIds>().iter().collect()
}

fn query_order(game: &mut Sandbox) -> Vec<StableId> {
    game.world.query::<&StableId>().iter(&game.world).copied().collect()
}
