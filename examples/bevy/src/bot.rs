//! A stand-in for mouse and keyboard. It is local: it reads the world, and only submits orders.

use bevy_app::{App, Update};
use bevy_ecs::prelude::*;
use quickmarch::math::{Rng, Vec2};
use quickmarch::{Event, SeatId, SubmitError, TickNumber};

use crate::battle::{FIELD_SIZE, Marching, Order, Owner, Target};
use bevy_quickmarch::{Lockstep, SessionEvent, StableId};

const TICKS_BETWEEN_ORDERS: u32 = 4;

/// Plays this peer's seat in every match.
pub fn plugin(app: &mut App) {
    app.add_systems(Update, (sit_down, play).chain());
}

#[derive(Resource)]
struct Bot {
    seat: SeatId,
    /// Not the game's dice: a roll of those outside a tick would be a desync.
    whim: Rng,
    next_order: TickNumber,
}

impl Bot {
    fn place_near(&mut self, x: i32) -> Vec2 {
        Vec2::from_ints(x + self.whim.range(-5..6), FIELD_SIZE / 2 + self.whim.range(-15..16))
    }
}

fn sit_down(mut commands: Commands, mut events: MessageReader<SessionEvent>) {
    for SessionEvent(event) in events.read() {
        if let Event::Loading(setup) = event
            && let Some(seat) = setup.own_seat()
        {
            let whim = Rng::new(!setup.seed() ^ u64::from(seat.0));
            commands.insert_resource(Bot { seat, whim, next_order: TickNumber(0) });
        }
    }
}

type IsIdle = (Without<Marching>, Without<Target>);

fn play(
    If(mut bot): If<ResMut<Bot>>,
    If(session): If<Res<Lockstep<Order>>>,
    idle: Query<(&StableId, &Owner), IsIdle>,
) -> Result {
    let tick = session.stats().tick;
    if tick < bot.next_order {
        return Ok(());
    }
    bot.next_order = tick + TICKS_BETWEEN_ORDERS;

    let home = if bot.seat == SeatId(0) { FIELD_SIZE / 4 } else { FIELD_SIZE * 3 / 4 };
    let own: Vec<_> = idle.iter().filter(|(_, owner)| owner.0 == bot.seat).collect();
    let order = match bot.whim.choose(&own) {
        Some(&(&unit, _)) if bot.whim.below(3) > 0 => {
            Order::March { unit, goal: bot.place_near(FIELD_SIZE / 2) }
        }
        _ => Order::Recruit { at: bot.place_near(home) },
    };
    match session.submit(order) {
        // A click before the start, after the end or on the way back in is simply lost.
        Ok(_) | Err(SubmitError::NotPlaying) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
