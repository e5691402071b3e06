//! A computer player. Like a human it is outside the state: it looks at the world and gives orders.

mod general;
mod steward;
mod view;

use std::ops::Range;

use self::general::General;
use self::view::View;
use super::orders::Order;
use super::world::World;
use quickmarch::SeatId;
use quickmarch::math::Rng;

/// The time from one order to the next.
const PAUSE_MILLIS: Range<i32> = 350..650;
/// How long an order may take to show in the world.
const LATENCY_MILLIS: u64 = 1200;
/// A bot that was not asked for longer than this does not make up for all of it in one burst.
const BACKLOG_MILLIS: u64 = 1000;

/// Plays one seat, at about two orders a second.
#[derive(Clone, Debug)]
pub struct Bot {
    seat: SeatId,
    rng: Rng,
    general: General,
    last_thought_millis: u64,
    next_order_millis: u64,
    /// Recent orders with when they were given, so that none is repeated or paid for twice.
    under_way: Vec<(u64, Order)>,
}

impl Bot {
    /// A bot for `seat`. Bots in different seats play differently even with the same seed.
    pub fn new(seat: SeatId, seed: u64) -> Self {
        let mut rng = Rng::new(Rng::new(seed).next_u64() ^ u64::from(seat.0));
        Self {
            seat,
            general: General::new(&mut rng),
            rng,
            last_thought_millis: 0,
            next_order_millis: 0,
            under_way: Vec::new(),
        }
    }

    /// Appends the orders that are due by the world's tick. It may be called at any pace.
    pub fn think(&mut self, world: &World, orders: &mut Vec<Order>) {
        let now = world.clock.elapsed_millis();
        if now < self.last_thought_millis {
            // The world was restored to an earlier state, so the plans are for another future.
            *self = Self { next_order_millis: now, ..Self::new(self.seat, self.rng.next_u64()) };
        }
        self.last_thought_millis = now;
        self.under_way.retain(|&(given, _)| now < given + LATENCY_MILLIS);

        self.next_order_millis = self.next_order_millis.max(now.saturating_sub(BACKLOG_MILLIS));
        while self.next_order_millis <= now {
            self.next_order_millis += u64::from(self.rng.range(PAUSE_MILLIS).unsigned_abs());
            if let Some(order) = self.decide(world, now) {
                self.under_way.push((now, order.clone()));
                orders.push(order);
            }
        }
    }

    fn decide(&mut self, world: &World, now: u64) -> Option<Order> {
        let view = View::of(world, self.seat, self.under_way.iter().map(|(_, order)| order))?;
        // The army gets every third order or so, however much there is to do at home.
        let Self { general, rng, .. } = self;
        if rng.below(3) == 0 {
            general.decide(&view, now, rng).or_else(|| steward::decide(&view, rng))
        } else {
            steward::decide(&view, rng).or_else(|| general.decide(&view, now, rng))
        }
    }
}
