//! Time as the protocol sees it: a value that it is handed, never a clock that it reads.

use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

/// A reading of one peer's clock, in microseconds from an arbitrary origin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(i64);

impl Moment {
    pub const LONG_AGO: Self = Self(i64::MIN);
    pub const NEVER: Self = Self(i64::MAX);

    #[cfg(any(test, feature = "sim"))]
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    pub const fn micros(self) -> i64 {
        self.0
    }

    /// Microseconds from `other` to this moment: negative if this one is earlier.
    pub fn micros_after(self, other: Self) -> i64 {
        self.0.saturating_sub(other.0)
    }

    pub fn shifted(self, micros: i64) -> Self {
        Self(self.0.saturating_add(micros))
    }
}

/// A duration in microseconds, capped so that sums of a few cannot overflow.
pub(crate) fn micros(duration: Duration) -> i64 {
    duration.as_micros().min(1 << 56) as i64
}

/// The duration of so many microseconds, or zero for a negative number.
pub(crate) fn from_micros(micros: i64) -> Duration {
    Duration::from_micros(micros.max(0) as u64)
}

pub(crate) const fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The first of some deadlines, any of which may be unset.
#[inline]
pub(crate) fn earliest(deadlines: impl IntoIterator<Item = Option<Moment>>) -> Option<Moment> {
    let deadlines = deadlines.into_iter().map(|at| at.unwrap_or(Moment::NEVER));
    let first = deadlines.fold(Moment::NEVER, Moment::min);
    (first != Moment::NEVER).then_some(first)
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        self.shifted(micros(duration))
    }
}

impl AddAssign<Duration> for Moment {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        self.shifted(-micros(duration))
    }
}

/// The time since an earlier moment, or zero if it is not earlier.
impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        from_micros(self.micros_after(earlier))
    }
}

/// Allows a steady rate of something, and a burst of it after a quiet spell.
///
/// This is the generic cell rate algorithm: a token bucket kept as one moment.
#[derive(Clone, Debug)]
pub(crate) struct RateLimit {
    per_second: u64,
    burst: Duration,
    /// When all that was spent so far will have been paid for.
    paid_at: Moment,
}

impl RateLimit {
    pub fn new(per_second: u64, burst: Duration) -> Self {
        Self { per_second: per_second.max(1), burst, paid_at: Moment::LONG_AGO }
    }

    pub fn set_rate(&mut self, per_second: u64) {
        self.per_second = per_second.max(1);
    }

    pub fn rate(&self) -> u64 {
        self.per_second
    }

    pub fn allowed_at(&self) -> Moment {
        self.paid_at - self.burst
    }

    /// Spends whether or not that is allowed now: the debt delays what comes next.
    pub fn spend(&mut self, now: Moment, amount: usize) {
        let cost = Duration::from_micros(amount as u64 * 1_000_000 / self.per_second);
        self.paid_at = self.paid_at.max(now) + cost;
    }

    /// Forgets any debt beyond `most`.
    pub fn cap_debt(&mut self, now: Moment, most: Duration) {
        self.paid_at = self.paid_at.min(now + most);
    }

    pub fn try_spend(&mut self, now: Moment, amount: usize) -> bool {
        let allowed = now >= self.allowed_at();
        if allowed {
            self.spend(now, amount);
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_allows_its_burst_and_then_its_rate() {
        let mut limit = RateLimit::new(100, millis(100));
        let mut allowed = |at_ms| {
            let now = Moment::default() + millis(at_ms);
            (0..1000).filter(|_| limit.try_spend(now, 1)).count()
        };
        assert_eq!(allowed(0), 11);
        assert_eq!(allowed(50), 5);
        assert_eq!(allowed(60_000), 11);
    }
}
