//! The dead are removed, and so is every seat that has lost its last building.

use super::world::World;

pub(super) fn clear_the_fallen(world: &mut World) {
    let buildings_before = world.buildings.len();
    world.buildings.retain(|building| building.health > 0);
    if world.buildings.len() < buildings_before {
        defeat_the_homeless(world);
    }

    for unit in world.units.iter().filter(|unit| unit.health == 0) {
        world.players.entry(unit.owner).and_modify(|player| player.population -= 1);
    }
    world.units.retain(|unit| unit.health > 0);
}

fn defeat_the_homeless(world: &mut World) {
    let mut homeless: Vec<_> = world
        .players()
        .filter(|&(seat, player)| !player.defeated && world.summary(seat).buildings == 0)
        .map(|(seat, player)| (player.population, seat))
        .collect();
    // If the last buildings fall together, the seat with the most units is left as the winner.
    homeless.sort();
    for (_, seat) in homeless {
        if world.winner().is_some() {
            return;
        }
        world.owner_mut(seat).defeated = true;
        for unit in world.units.iter_mut().filter(|unit| unit.owner == seat) {
            unit.health = 0;
        }
    }
}
