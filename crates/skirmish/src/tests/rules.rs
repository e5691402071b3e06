//! Harvesting, building, walking, fighting and losing.

use super::*;
use quickmarch::limits::{MAX_SEATS, MAX_TICK_RATE};

fn survivors(world: &World, units: &[UnitId]) -> usize {
    units.iter().filter_map(|&id| world.unit(id)).count()
}

#[test]
fn harvesters_bring_home_about_as_much_at_every_tick_rate() {
    let incomes = [60, 1, 7, 20, 120].map(|tick_rate| {
        let mut world = duel_at(tick_rate);
        wait(&mut world, 120);
        world.summary(RED).resource - Rules::default().starting_resource
    });
    assert!(incomes[0] > 700, "{incomes:?}");
    assert!(incomes.iter().all(|it| it.abs_diff(incomes[0]) <= incomes[0] / 20), "{incomes:?}");
}

#[test]
fn harvesters_move_on_from_an_empty_field_and_rest_when_all_are_empty() {
    let mut world = duel_at(10);
    let home = base_of(&world, RED).position;
    let field = world.map().fields_near(home).next().unwrap();
    let units = deploy(&mut world, RED, 20, UnitKind::Harvester, home + Vec2::from_ints(6, 0));
    give(&mut world, RED, Order::Harvest { units, field });
    wait(&mut world, 240);

    assert_eq!(world.map().fields_near(home).count(), 0);
    assert!(world.units.owned_by(RED).all(|unit| unit.task == Task::Idle && unit.cargo == 0));
    let (start, fields, trickle) = (250, 3 * 1500, 2 * 240);
    assert_eq!(world.summary(RED).resource, start + fields + trickle);
}

#[test]
fn an_abandoned_barracks_is_finished_later_for_one_price_and_then_trains() {
    let mut world = duel();
    let (units, at) = (units_of(&world, RED), before_base(&world, RED, 9));
    let build = Order::Build { units: units.clone(), kind: BuildingKind::Barracks, at };
    give(&mut world, RED, build.clone());
    wait(&mut world, 4);
    give(&mut world, RED, Order::Stop { units });
    wait(&mut world, 20);
    let building = world.buildings().last().unwrap().id;
    assert!(!world.building(building).unwrap().can_train(UnitKind::Archer));

    give(&mut world, RED, build);
    wait(&mut world, 4);
    let (start, price, trickle) = (250, 150, 2 * 28);
    assert_eq!(world.summary(RED).resource, start - price + trickle);
    give(&mut world, RED, Order::Train { building, kind: UnitKind::Archer });
    give(&mut world, RED, Order::Train { building, kind: UnitKind::Knight });
    wait(&mut world, 6);
    assert_eq!(world.units().last().unwrap().kind, UnitKind::Archer);
    wait(&mut world, 8);
    assert_eq!(world.units().last().unwrap().kind, UnitKind::Knight);
}

#[test]
fn a_builder_whose_site_is_taken_gives_up_and_pays_nothing() {
    let mut world = duel();
    let (units, at) = (units_of(&world, RED), before_base(&world, RED, 9));
    give(&mut world, RED, Order::Build { units, kind: BuildingKind::Barracks, at });
    world.buildings.add(|id| Building::founded(id, BLUE, BuildingKind::Base, at));
    wait(&mut world, 10);
    assert!(world.units().iter().all(|unit| !matches!(unit.task, Task::Build(..))));
    assert_eq!(world.summary(RED).buildings, 1);
    assert!(world.summary(RED).resource >= Rules::default().starting_resource);
}

#[test]
fn a_trained_unit_waits_inside_while_its_seat_is_at_the_limit() {
    let rules = Rules { tick_rate: 10, starting_army: u32::MAX, ..Rules::default() };
    let mut world = World::new(1, &[RED], &rules);
    let building = base_of(&world, RED).id;
    give(&mut world, RED, Order::Train { building, kind: UnitKind::Harvester });
    wait(&mut world, 7);
    assert_eq!(base_of(&world, RED).queue.len(), 1);

    world.units[0].health = 0;
    wait(&mut world, 1);
    assert_eq!(base_of(&world, RED).queue.len(), 0);
    assert_eq!(world.summary(RED).units, Player::MAX_UNITS);
}

#[test]
fn a_heap_of_units_walks_round_a_base_and_spreads_into_formation() {
    for tick_rate in [1, 20, 120] {
        let mut world = duel_at(tick_rate);
        let (from, to) = (before_base(&world, RED, -7), before_base(&world, RED, 9));
        let units: Vec<_> = (0..16).map(|_| world.spawn(RED, UnitKind::Archer, from).id).collect();
        give(&mut world, RED, Order::Move { units: units.clone(), to });
        wait(&mut world, 15);

        let units: Vec<_> = units.iter().map(|&id| world.unit(id).unwrap()).collect();
        for (index, unit) in units.iter().enumerate() {
            assert_eq!(unit.task, Task::Idle);
            assert!(unit.position.distance(to) < 4);
            let is_apart = |other: &&Unit| other.position.distance(unit.position) > Unit::RADIUS;
            assert!(units[..index].iter().all(is_apart));
        }
    }
}

#[test]
fn a_unit_sent_into_a_rock_stops_at_its_edge() {
    let mut world = duel();
    let rock = world.map().rocks()[0];
    let units = units_of(&world, RED)[..1].to_vec();
    give(&mut world, RED, Order::Move { units, to: rock.centre });
    wait(&mut world, 30);
    let unit = &world.units()[0];
    assert_eq!(unit.task, Task::Idle);
    assert!(!rock.contains(unit.position) && rock.grown(Fixed::ONE).contains(unit.position));
}

#[test]
fn each_fighter_beats_the_kind_that_it_counters_at_equal_cost() {
    for (kind, tick_rate) in UnitKind::FIGHTERS.into_iter().flat_map(|it| [(it, 1), (it, 60)]) {
        let prey = kind.stats().weapon.unwrap().counters;
        let mut world = duel_at(tick_rate);
        let [reds, blues] = [(RED, kind, -8), (BLUE, prey, 8)].map(|(seat, kind, x)| {
            let count = (1200 / kind.stats().cost) as usize;
            let units = deploy(&mut world, seat, count, kind, Vec2::from_ints(x, 0));
            give(&mut world, seat, Order::AttackMove { units: units.clone(), to: Vec2::ZERO });
            units
        });
        wait(&mut world, 40);
        assert_eq!(survivors(&world, &blues), 0, "{kind:?} against {prey:?}");
        assert!(survivors(&world, &reds) > reds.len() / 4, "{kind:?} against {prey:?}");
    }
}

#[test]
fn a_seat_that_loses_its_last_building_is_out_and_the_world_goes_on() {
    let mut world = duel();
    let (at, target) = (before_base(&world, BLUE, 10), Target::Building(base_of(&world, BLUE).id));
    let units = deploy(&mut world, RED, 16, UnitKind::Knight, at);
    give(&mut world, RED, Order::Attack { units, target });
    assert_eq!(world.winner(), None);
    wait(&mut world, 40);

    assert_eq!(world.winner(), Some(RED));
    assert_eq!((world.summary(BLUE).units, world.summary(BLUE).buildings), (0, 0));
}

#[test]
fn the_larger_army_wins_when_the_last_buildings_fall_together() {
    let mut world = duel();
    deploy(&mut world, RED, 1, UnitKind::Archer, Vec2::ZERO);
    world.buildings.iter_mut().for_each(|building| building.health = 0);
    wait(&mut world, 1);
    assert_eq!(world.winner(), Some(RED));
}

#[test]
fn absurd_settings_are_clamped() {
    let lowest = Rules { tick_rate: 0, starting_army: 0, starting_resource: 0 };
    let mut world = World::new(0, &[], &lowest);
    wait(&mut world, 1);
    assert_eq!((world.tick_rate(), world.players().count(), world.winner()), (1, 1, None));

    let highest = Rules { tick_rate: !0, starting_army: !0, starting_resource: !0 };
    let seats: Vec<_> = (0..=255).chain(0..=255).map(SeatId).collect();
    let mut world = World::new(!0, &seats, &highest);
    give(&mut world, RED, Order::Stop { units: Vec::new() });
    assert_eq!((world.tick_rate(), world.players().count()), (MAX_TICK_RATE, MAX_SEATS));
    assert_eq!(world.units().len(), MAX_SEATS * Player::MAX_UNITS as usize);
}
