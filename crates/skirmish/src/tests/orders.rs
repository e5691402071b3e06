//! Orders that are dishonest, stale or absurd.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

fn refusals(world: &World, seat: SeatId) -> (u32, u32) {
    let player = world.player(seat).unwrap();
    (player.rejected_orders, player.futile_orders)
}

#[test]
fn an_order_with_one_foreign_unit_is_rejected_whole() {
    let mut world = duel();
    let units = [units_of(&world, RED), units_of(&world, BLUE)[..1].to_vec()].concat();
    give(&mut world, RED, Order::Stop { units });
    assert!(world.units().iter().all(|unit| unit.task != Task::Idle));
    assert_eq!((refusals(&world, RED), refusals(&world, BLUE)), ((1, 0), (0, 0)));
}

#[test]
fn training_at_a_foreign_building_is_rejected_and_costs_nobody() {
    let mut world = duel();
    let building = base_of(&world, BLUE).id;
    give(&mut world, RED, Order::Train { building, kind: UnitKind::Harvester });
    assert!(base_of(&world, BLUE).queue.is_empty());
    assert_eq!(world.summary(RED), Summary { rejected_orders: 1, ..world.summary(BLUE) });
    assert_eq!(world.summary(RED).resource, Rules::default().starting_resource);
}

#[test]
fn invented_units_and_endless_lists_are_rejected() {
    let mut world = duel();
    let own = units_of(&world, RED)[0];
    give(&mut world, RED, Order::Stop { units: vec![UnitId(u32::MAX)] });
    give(&mut world, RED, Order::Stop { units: vec![own; 250_000] });
    assert_eq!(refusals(&world, RED), (2, 0));
}

#[test]
fn a_unit_that_died_while_the_order_travelled_is_passed_over() {
    let mut world = duel();
    let units = units_of(&world, RED);
    world.units[0].health = 0;
    wait(&mut world, 1);
    give(&mut world, RED, Order::Stop { units });
    assert!(world.units.owned_by(RED).all(|unit| unit.task == Task::Idle));
    assert_eq!(refusals(&world, RED), (0, 0));
}

#[test]
fn what_cannot_be_done_is_futile_but_not_dishonest() {
    let mut world = duel();
    let (units, base) = (units_of(&world, RED), base_of(&world, RED));
    give(&mut world, RED, Order::Train { building: base.id, kind: UnitKind::Knight });
    give(&mut world, RED, Order::Build { units, kind: BuildingKind::Barracks, at: base.position });
    world.owner_mut(RED).resource = 0;
    give(&mut world, RED, Order::Train { building: base.id, kind: UnitKind::Harvester });
    assert_eq!(refusals(&world, RED), (0, 3));
}

fn any_seat() -> impl Strategy<Value = SeatId> {
    prop_oneof![2 => Just(RED), 2 => Just(BLUE), 1 => any::<u8>().prop_map(SeatId)]
}

fn any_point() -> impl Strategy<Value = Vec2> + Clone {
    let coordinate = prop_oneof![
        4 => (-60..60).prop_map(Fixed::from_num::<i32>),
        1 => any::<i64>().prop_map(Fixed::from_bits),
        1 => select(vec![Fixed::MIN, Fixed::ZERO, Fixed::DELTA, Fixed::MAX]),
    ];
    (coordinate.clone(), coordinate).prop_map(|(x, y)| Vec2::new(x, y))
}

/// Mostly near enough to valid to get past the first checks.
fn any_order() -> impl Strategy<Value = Order> {
    let id = |in_use: u32| prop_oneof![9 => 0..in_use, 1 => any::<u32>()];
    let units = || {
        let repeated = (0..20u32, 0..600usize).prop_map(|(id, count)| vec![UnitId(id); count]);
        prop_oneof![vec(id(20).prop_map(UnitId), 0..4), repeated]
    };
    let target = prop_oneof![
        id(20).prop_map(|id| Target::Unit(UnitId(id))),
        id(4).prop_map(|id| Target::Building(BuildingId(id))),
    ];
    let building_kind = select(vec![BuildingKind::Base, BuildingKind::Barracks]);
    let unit_kind = select(vec![UnitKind::Harvester, UnitKind::Knight]);
    let field = id(14).prop_map(|id| FieldId(id as u16));
    prop_oneof![
        (units(), any_point()).prop_map(|(units, to)| Order::Move { units, to }),
        (units(), any_point()).prop_map(|(units, to)| Order::AttackMove { units, to }),
        (units(), target).prop_map(|(units, target)| Order::Attack { units, target }),
        (units(), field).prop_map(|(units, field)| Order::Harvest { units, field }),
        (units(), building_kind, any_point()).prop_map(|(units, kind, at)| Order::Build {
            units,
            kind,
            at
        }),
        (id(4), unit_kind).prop_map(|(id, kind)| Order::Train { building: BuildingId(id), kind }),
        units().prop_map(|units| Order::Stop { units }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_order_breaks_the_world(orders in vec((any_seat(), any_order()), 60)) {
        let rules = Rules { tick_rate: 1, starting_resource: 2000, ..Rules::default() };
        let mut world = World::new(1, &[RED, BLUE], &rules);
        let arena = world.map().arena().grown(Fixed::DELTA * 2);
        for (seat, order) in orders {
            give(&mut world, seat, order);
            prop_assert!(world.units().iter().all(|unit| arena.contains(unit.position)));
            prop_assert!(world.buildings().iter().all(|it| arena.contains(it.position)));
            for (seat, player) in world.players() {
                prop_assert_eq!(player.population as usize, units_of(&world, seat).len());
            }
        }
    }
}
