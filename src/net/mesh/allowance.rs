//! How much may be sent to addresses that have never answered. Any of them may be a bystander's.
//!
//! Each allowance is a first stock and then a trickle, so that a relayed pair never quite stops
//! looking for a direct path.

use std::collections::VecDeque;
use std::time::Duration;

use super::address::Hop;
use crate::time::{Moment, RateLimit};

const REMEMBERED_ADDRESSES: usize = 2048;

pub struct Allowance {
    limit: RateLimit,
    seconds_each: usize,
}

impl Allowance {
    fn new(stock: u64, seconds_each: u64) -> Self {
        let burst = Duration::from_secs((stock - 1) * seconds_each);
        Self { limit: RateLimit::new(1, burst), seconds_each: seconds_each as usize }
    }

    /// For all the silent addresses of one link together.
    pub fn of_link() -> Self {
        Self::new(1000, 1)
    }

    fn of_address() -> Self {
        Self::new(100, 10)
    }

    fn try_spend(&mut self, now: Moment) -> bool {
        self.limit.try_spend(now, self.seconds_each)
    }
}

/// The allowance of each address. All links share it, so naming an address anew gains nothing.
#[derive(Default)]
pub struct Allowances(VecDeque<(Hop, Allowance)>);

impl Allowances {
    /// Takes one datagram from the allowances of `to` and of the `link`, if both have one.
    pub fn try_spend(&mut self, now: Moment, to: Hop, link: &mut Allowance) -> bool {
        if now < link.limit.allowed_at() {
            return false;
        }
        let known = self.0.iter().position(|&(hop, _)| hop == to);
        let (_, mut own) =
            known.and_then(|index| self.0.remove(index)).unwrap_or((to, Allowance::of_address()));
        let allowed = own.try_spend(now) && link.try_spend(now);
        self.0.truncate(REMEMBERED_ADDRESSES - 1);
        self.0.push_front((to, own));
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::Address;
    use crate::time::millis;

    #[test]
    fn an_address_gets_a_hundred_and_then_a_trickle_however_many_links_name_it() {
        let (mut all, to) = (Allowances::default(), Hop::Direct(Address::opaque(1)));
        let mut allowed = |at_ms| {
            let now = Moment::default() + millis(at_ms);
            (0..500).filter(|_| all.try_spend(now, to, &mut Allowance::of_link())).count()
        };
        assert_eq!([allowed(0), allowed(9000), allowed(60_000)], [100, 0, 6]);
    }

    #[test]
    fn a_link_gets_a_thousand_however_many_addresses_it_names() {
        let (mut all, mut link) = (Allowances::default(), Allowance::of_link());
        let to = |id| Hop::Direct(Address::opaque(id));
        let allowed = (0..3000).filter(|&id| all.try_spend(Moment::default(), to(id), &mut link));
        assert_eq!(allowed.count(), 1000);
    }
}
