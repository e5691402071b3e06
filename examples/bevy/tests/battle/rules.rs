//! The battle itself.

use bevy_quickmarch::{StableId, StableIds};
use quickmarch::math::Vec2;
use quickmarch_bevy_example::battle::*;

use crate::sandbox::*;

#[test]
fn units_march_fight_and_die() {
    let mut game = sandbox_with(|app| Battle::begin(app.world_mut(), 7, 1));
    step(&mut game, [(LEFT, recruit(30, 50)), (LEFT, recruit(30, 50)), (RIGHT, recruit(50, 50))]);
    step(&mut game, [(LEFT, march(0, 45, 50)), (LEFT, march(1, 45, 50))]);
    assert!(unit(&game.world, 0).contains::<Marching>());

    let has_met = (0..100).any(|_| {
        step(&mut game, []);
        unit(&game.world, 0).get() == Some(&Target(StableId(2)))
    });
    assert!(has_met && unit(&game.world, 0).contains::<Reloading>());

    assert!((0..100).any(|_| step(&mut game, [])), "the first kill wins");
    assert_eq!(find(&game.world, 2), None);
    assert_eq!(game.world.resource::<Score>().kills_of(LEFT), 1);

    (0..100).for_each(|_| _ = step(&mut game, []));
    let victor = unit(&game.world, 1);
    assert_eq!(victor.get(), Some(&Position(Vec2::from_ints(45, 50))));
    assert!(!victor.contains::<Marching>());
    assert!(!victor.contains::<Target>() && !victor.contains::<Reloading>());
}

#[test]
fn orders_cannot_break_the_rules() {
    let mut game = sandbox();
    step(&mut game, [(LEFT, recruit(i32::MIN, i32::MAX)); MAX_UNITS_PER_SEAT + 1]);
    assert_eq!(game.world.resource::<StableIds>().iter().count(), MAX_UNITS_PER_SEAT);
    assert_eq!(unit(&game.world, 0).get(), Some(&Position(Vec2::from_ints(0, FIELD_SIZE))));

    let before = checksum(&game);
    step(&mut game, [(RIGHT, march(0, 5, 5)), (LEFT, march(999, 5, 5)), (LEFT, recruit(5, 5))]);
    assert_eq!(checksum(&game), before);
}
